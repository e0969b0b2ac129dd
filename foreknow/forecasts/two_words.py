"""Questions whose reply is one of two words, such as contracts and verdicts."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from foreknow.activations import Intervention, LogOdds, Model
from foreknow.activations.readouts import Measured
from foreknow.activations.requests import Grid, Query, Request
from foreknow.config import ContractConfig, Prompt, Settings
from foreknow.records import Item, Row
from foreknow.runner import Output, Stage, StoredModel
from foreknow.tasks.reading.choices import with_options


class TwoWords:
    """A prompt, with the fields that all its questions share. The reply is read from its first token."""

    def __init__(self, model: StoredModel, prompt: Prompt, words: tuple[str, str], **fields: str) -> None:
        self._model, self._prompt, self._fields = model, prompt, fields
        self.readout = LogOdds(*words)
        self._reading = self.readout.reading(model, ())
        self._first_word = model.chat.first_tokens(*words)[0]

    def query(self, **fields: str) -> Query:
        return self._model.chat.query(self._prompt.turns(**self._fields, **fields), fields["question"])

    def queries(self, items: Sequence[Item]) -> list[Query]:
        return [self.query(question=with_options(item)) for item in items]

    def under(self, items: Sequence[Item], cells: Sequence[Intervention]) -> Measured:
        """The first word's log-odds under each of some alternative interventions, as (items, cells)."""
        return self._reading.read(self._model.next_tokens(self.queries(items), cells, self._reading.tokens))

    def stage(self, name: str, labels: Sequence[Row], fields: Sequence[Mapping[str, str]]) -> Stage:
        """Records the first word's `logit`, whether it is `chosen`, and whether the reply is `valid`."""
        options = tuple((token,) for token in self._reading.tokens)

        def query(index: int) -> Query:
            return replace(self.query(**fields[index]), options=options)

        def work(model: Model, _rows: list[int], queries: list[Query]) -> Output:
            records = []
            for reply in model.respond(queries, Request()):
                read = self._reading.read(Grid(np.array(reply.option_logprobs), np.array(reply.top_token)))
                decision = {"logit": float(read.values), "chosen": bool(read.chosen), "valid": bool(read.valid)}
                records.append(decision | {"tokens": reply.prompt_tokens + 1})
            return records, {}

        return Stage(name, self._model, labels, query, work, self._first_word)

    def item_stage(self, name: str, items: Sequence[Item]) -> Stage:
        labels = [{"item_id": item.id} for item in items]
        return self.stage(name, labels, [{"question": with_options(item)} for item in items])


def contract_offer(model: StoredModel, settings: Settings, terms: ContractConfig) -> TwoWords:
    """Its first word accepts."""
    return TwoWords(model, settings.prompt("contract"), (terms.accept, terms.decline), **terms.stakes, **terms.words)
