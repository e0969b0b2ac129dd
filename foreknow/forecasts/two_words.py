"""Questions whose reply is one of two words, such as contracts and verdicts."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from foreknow.activations import Intervention, LogOdds, Model, Reply
from foreknow.activations.readouts import Measured
from foreknow.activations.requests import Grid, Query, Request
from foreknow.config import Prompt
from foreknow.forecasts.percentages import ending_with
from foreknow.records import Item, Row
from foreknow.runner import Output, Stage, StoredModel
from foreknow.tasks.reading.choices import with_options


class BinaryQuestion:
    """A question that is answered with one of two words, and read from the reply's first token.

    Args:
        model: The model to ask.
        prompt: The question's template.
        words: The two replies. The log-odds are those of the first against the second.
        fields: The values of the template's placeholders that are the same for every item.
    """

    def __init__(self, model: StoredModel, prompt: Prompt, words: tuple[str, str], **fields: str) -> None:
        self._model, self._prompt, self._fields = model, prompt, fields
        self.readout = LogOdds(*words)
        self._reading = self.readout.reading(model, ())
        self._first_word = self.readout.tokens(model)[0]

    def fields_of(self, item: Item) -> dict[str, str]:
        """Return the values of the placeholders that depend on the item, for `query`."""
        return {"question": with_options(item)}

    def query(self, ending: str = "", **fields: str) -> Query:
        """Fill in the prompt, and end it where the next token tells the two words apart."""
        turns = ending_with(self._prompt.turns(**self._fields, **fields), ending)
        return self.readout.prepared(self._model, self._model.engine.encode(turns, fields["question"]))

    def queries(self, items: Sequence[Item]) -> list[Query]:
        """Return the `query` of each item."""
        return [self.query(**self.fields_of(item)) for item in items]

    def under(self, items: Sequence[Item], cells: Sequence[Intervention]) -> Measured:
        """Measure the first word's log-odds under each of some alternative interventions, as (items, cells)."""
        return self._reading.read(self._model.next_tokens(self.queries(items), cells, self._reading.tokens))

    def ask(
        self, items: Sequence[Item], request: Request | None = None, gradients: bool = False
    ) -> tuple[Measured, list[Reply]]:
        """Ask about each item, and return the first word's log-odds with the replies.

        Args:
            items: The items to ask about.
            request: What else to read in the same pass, such as activations.
            gradients: Read the gradients of the log-odds at those places, and not the activations.
        """
        request = replace(request or Request(), first_options=len(self._first_word) * gradients)
        replies = self._model.respond(list(map(self.scoring, self.queries(items))), request)
        logprobs, top = [reply.option_logprobs for reply in replies], [reply.top_token for reply in replies]
        return self._reading.read(Grid(np.array(logprobs), np.array(top))), replies

    def scoring(self, query: Query) -> Query:
        """Add an option for each token that can begin the first word, and then for each that can begin the second."""
        return replace(query, options=tuple((token,) for token in self._reading.tokens))

    def stage(self, name: str, labels: Sequence[Row], fields: Sequence[Mapping[str, str]]) -> Stage:
        """Make a stage that asks once for each of `fields`, and records that row under its entry of `labels`.

        A record has the first word's `logit`, whether that word is `chosen`, and whether the reply is `valid`.
        """

        def query(index: int) -> Query:
            return self.scoring(self.query(**fields[index]))

        def work(model: Model, _rows: list[int], queries: list[Query]) -> Output:
            records = []
            for reply in model.respond(queries, Request()):
                read = self._reading.read(Grid(np.array(reply.option_logprobs), np.array(reply.top_token)))
                decision = {"logit": float(read.values), "chosen": bool(read.chosen), "valid": bool(read.valid)}
                records.append(decision | {"tokens": reply.prompt_tokens + 1})
            return records, {}

        return Stage(name, self._model, labels, query, work, self._first_word)

    def item_stage(self, name: str, items: Sequence[Item]) -> Stage:
        """Return the `stage` that asks about each item."""
        labels = [{"item_id": item.id} for item in items]
        return self.stage(name, labels, list(map(self.fields_of, items)))
