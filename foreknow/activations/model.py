"""A language model, and the calls that experiments make on it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self, overload

import numpy as np
from jaxtyping import Float

from foreknow.activations.chat import Chat
from foreknow.activations.conversations import Conversations
from foreknow.activations.engine import Engine
from foreknow.activations.interventions import Intervention, checked_position, edits_of, side_by_side, whole_numbers
from foreknow.activations.per_token import reads_by_length, token_texts
from foreknow.activations.prompts import PromptLike, as_list, as_turns, without_reply
from foreknow.activations.questions import find_question
from foreknow.activations.readouts import LogOdds, chance_of_the_rest
from foreknow.activations.requests import (
    IN_THE_QUESTION,
    Decoding,
    Edits,
    Grid,
    Position,
    Query,
    Read,
    Reply,
    Request,
    Tokens,
    require_replies,
)
from foreknow.activations.stops import stop_patterns
from foreknow.config import ServerConfig, validated
from foreknow.errors import ForeknowError
from foreknow.files import seed_from
from foreknow.records.activations import Activations
from foreknow.records.direction import check_site
from foreknow.records.fingerprints import model_difference

if TYPE_CHECKING:
    import torch

    from foreknow.activations.engines.network import Network

PerToken = list[Activations]
"""For each prompt, an array of (tokens, layers, width)."""


class _Default(str):
    """An argument's default, which can be told from the same text when a caller gives it."""


_LAST = _Default("last")


class Model:
    """A causal language model with its tokenizer.

    A prompt is a list of `{"role", "content"}` messages, which gets the chat template, or a string, which is
    used as it is. Layer k is the residual stream that leaves block k, counted from 0, before any final norm.

    Args:
        source: A Hugging Face name, a model's or an adapter's folder, or a loaded transformers, nnsight or
            TransformerLens object. An object is used where it is and as it is.
        tokenizer: Needed with a loaded transformers model.
        device, dtype, device_map, revision: How a name or a folder is loaded. `dtype="4bit"` quantises it.
        chat_template: False ignores the tokenizer's template, for a base model that ships one. Messages then
            become `Question:` and `Answer:` lines.
        backend: `hooks`, `nnsight` or `transformer-lens`: whose hooks read and edit the activations.
        engine: `tuned`, or `plain` for the reference path, which runs one prompt at a time.
        batch_tokens: The most prompt tokens in one batch.
        server: Has the answers written by vLLM or llama.cpp, which must hold the same model. Give its base URL,
            `"vllm"` to start vLLM in this process, or a mapping of the settings under `server`.
    """

    def __init__(
        self,
        source: str | Path | Any,
        tokenizer: Any = None,
        *,
        device: str = "auto",
        dtype: str = "auto",
        device_map: str | dict[str, Any] | None = None,
        revision: str | None = None,
        chat_template: bool = True,
        backend: str | None = None,
        engine: str = "tuned",
        batch_tokens: int | None = None,
        server: str | Mapping[str, Any] | None = None,
    ) -> None:
        serving = None if server is None else _server_settings(server)
        if not isinstance(source, Engine):
            from foreknow.activations.engines.network import Network
            from foreknow.activations.engines.own_thought import find_own_thought
            from foreknow.activations.engines.torch_engine import TorchEngine

            if engine not in ("tuned", "plain"):
                raise ForeknowError(f"Unknown engine {engine!r}. Use 'tuned' or 'plain'.")
            loading: dict[str, Any] = {"device": device, "dtype": dtype, "device_map": device_map}
            network = Network(source, tokenizer, revision=revision, backend=backend, **loading)
            network.chat = Chat(network.tokenizer, chat_template)
            if own_thought := find_own_thought(network):
                network.chat = Chat(network.tokenizer, chat_template, own_thought)
            source = TorchEngine(network, engine == "tuned", batch_tokens)
        if serving:
            from foreknow.activations.engines.served.engine import served

            source = served(source, serving)
        self.engine: Engine = source
        self.name: str = source.name
        self.n_layers: int = source.n_layers

    def __repr__(self) -> str:
        return f"Model({self.name!r})"

    @overload
    def capture(self, prompts: Any, layers: Any = None, *, per_token: Literal[True], **more: Any) -> PerToken: ...
    @overload
    def capture(self, prompts: Any, layers: Any = None, **more: Any) -> Activations: ...
    def capture(  # type: ignore[misc]
        self,
        prompts: Sequence[PromptLike],
        layers: Sequence[int] | None = None,
        *,
        site: str = "residual",
        positions: Position = _LAST,
        interventions: Sequence[Intervention] = (),
        per_token: bool = False,
    ) -> Float[Activations, "prompts layers width"] | PerToken:
        """Read activations in float32, as (prompts, layers, width). The array knows its layers, site and model.

        Args:
            prompts: Strings or lists of messages. A chat may end with the assistant's reply.
            layers: In the order wanted. By default all.
            site: `residual`, or what a block's `attention` or `mlp` puts out.
            positions: `last`, `question_end` or an index for one token; `question`, `from_question`, `reply` or
                `all` for the mean over several, which leaves out the prompt's first token.
            interventions: Applied before anything at their site is read.
            per_token: Give a list instead, with an array of (tokens, layers, width) for each prompt. It has a row
                for each token of `positions`, by default all of them, and `token_texts` names the rows.
        """
        check_site(site)
        read = Read(site, _position(positions, per_token))
        wanted = self._checked_layers(range(self.n_layers) if layers is None else layers)
        queries, edits = self._prepare(prompts, interventions, read.position, answered=True)
        request = Request(wanted, (read,), logits=False, edits=edits)
        require_replies(queries, request.positions)
        if per_token:
            return self._by_token(queries, request)[0]
        replies = self.respond(queries, request)
        values = np.stack([reply.activations[read.name] for reply in replies])
        return Activations(values, wanted, site, self.fingerprint)

    def generate(
        self,
        prompts: Sequence[PromptLike],
        max_new_tokens: int = 64,
        *,
        temperature: float = 0.0,
        seed: int = 0,
        stop: Sequence[str | re.Pattern[str]] = (),
        thinking: bool = False,
        layers: Sequence[int] | None = None,
        interventions: Sequence[Intervention] = (),
    ) -> list[Reply]:
        """Write a `Reply` to each prompt, with its `text`, `tokens`, `logprobs` and `cut_off`.

        Args:
            prompts: Strings or lists of messages. Repeat one to draw several samples from it.
            max_new_tokens: Where a reply is cut off.
            temperature: 0 is greedy. The checkpoint's own sampling settings are never used.
            seed: With the prompt, it fixes a sample, whatever the other prompts are.
            stop: Strings at which an answer ends, and which are left out of its text. They never end a thought.
                A compiled pattern ends an answer by matching at its start, and its group 1 is the text.
            thinking: Lets a thinking model think, within `max_new_tokens`. The thought is in `thought`.
            layers: Also capture these at the prompt's last token, as each reply's `residuals`.
            interventions: Those at the position `all` also apply to each generated token, and those at `reply` to
                generated tokens alone.
        """
        wanted = () if layers is None else self._checked_layers(layers)
        queries, edits = self._prepare(prompts, interventions, thinking=thinking)
        if temperature:
            queries = _seeded(queries, seed)
        conversing = [query.raw_text is None for query in queries]
        if self.engine.reply_stops and len(set(conversing)) > 1:
            raise ForeknowError("A base model ends replies to messages and to strings differently. Make two calls.")
        patterns = stop_patterns(stop) + (self.engine.reply_stops if all(conversing) else ())
        decoding = _checked(Decoding(max_new_tokens, temperature, patterns, thinking))
        replies = self.respond(queries, Request(wanted, decoding=decoding, edits=edits))
        if wanted:
            fingerprint = self.fingerprint
            for reply in replies:
                reply.activations["before"] = Activations(reply.activations["before"], wanted, "residual", fingerprint)
        return replies

    def score(
        self,
        prompts: Sequence[PromptLike],
        options: Sequence[str] | Sequence[Sequence[str]],
        *,
        interventions: Sequence[Intervention] = (),
    ) -> Float[np.ndarray, "prompts options"]:
        """Return the log-probability that the reply to each prompt begins with each option, summed over its tokens.

        Args:
            prompts: Strings or lists of messages.
            options: Texts for all prompts, or an equally long list for each. After a string prompt they too are
                used as they are, so give " Paris" its space. A control token, such as the one that ends a turn,
                counts as that token.
            interventions: Those at the positions `all` and `reply` apply to the options' own tokens.
        """
        queries, edits = self._prepare(prompts, interventions)
        replies = self.respond(self._with_options(queries, options), Request(edits=edits))
        return np.array([reply.option_logprobs for reply in replies])

    @overload
    def sensitivity(self, prompts: Any, options: Any, *, per_token: Literal[True], **more: Any) -> PerToken: ...
    @overload
    def sensitivity(self, prompts: Any, options: Any, **more: Any) -> Activations: ...
    def sensitivity(  # type: ignore[misc]
        self,
        prompts: Sequence[PromptLike],
        options: LogOdds | Sequence[str] | Sequence[Sequence[str]],
        *,
        positions: Position = _LAST,
        layers: Sequence[int] | None = None,
        per_token: bool = False,
    ) -> Float[Activations, "prompts layers width"] | PerToken:
        """Return the gradient of one option's log-odds against another's, at each layer, from one backward pass.

        Adding a small vector `v` to the residual stream at a layer changes `score`'s first column less its
        second by `sensitivity[:, layer] @ v`.

        Args:
            prompts: Strings or lists of messages. After a chat that ends with a reply, the options go on with it.
            options: Two texts for all prompts, or two for each, as for `score`. Or a `LogOdds`, for the gradient
                of what `dose_response` reads with it.
            positions: The tokens at which the vector would be added, as for an `Intervention`.
            layers: In the order wanted. By default all.
            per_token: As for `capture`. A row is for a vector that is added at that token alone.
        """
        read = Read(position=_position(positions, per_token))
        wanted = self._checked_layers(range(self.n_layers) if layers is None else layers)
        queries, n_first = self.queries(prompts, [read.position], answered=True), 1
        if isinstance(options, LogOdds):
            first, second = options.spellings(self, queries)
            queries, n_first = [self._with_tokens(query, options, first + second) for query in queries], len(first)
        else:
            queries = self._with_options(queries, options)
            if any(len(query.options) != 2 or query.options[0] == query.options[1] for query in queries):
                raise ForeknowError('A log-odds needs two different options, such as ["Yes", "No"].')
        request = Request(wanted, (read,), first_options=n_first)
        require_replies(queries, request.positions)
        values: Any
        if per_token:
            values, replies = self._by_token(queries, request)
        else:
            replies = self.respond(queries, request)
            values = np.stack([reply.activations[read.of("gradient")] for reply in replies])
        if isinstance(options, LogOdds) and options.other is None:
            # So far this is the gradient of log p, and that of log(p / (1 - p)) is 1 / (1 - p) times as large.
            for own, reply in zip(values, replies, strict=True):
                own /= chance_of_the_rest(np.array(reply.option_logprobs))
        return values if per_token else Activations(values, wanted, "residual", self.fingerprint)

    def token_texts(self, prompt: PromptLike, positions: Position = "all") -> list[str]:
        """Return the text of each of a prompt's tokens at a position: one for each row that `per_token` gives."""
        position = checked_position(positions)
        (query,) = self.queries([prompt], [position], answered=True)
        return token_texts(query.tokens, self.chat.decode_inside)[slice(*query.span(position))]

    def encode(
        self, prompt: PromptLike, question: str | None = None, *, thinking: bool = False, start: str = ""
    ) -> Query:
        """Turn a prompt into tokens. Every call takes the result in the prompt's place.

        Args:
            prompt: A string or a list of messages. A last turn of the assistant's is the beginning of the reply.
            question: The part of its last message that the position `question` is to mean.
            thinking: Whether the template invites a thought.
            start: The beginning of the reply, such as "The answer is". The model goes on from there.
        """
        if isinstance(prompt, Query):
            query = prompt
        else:
            turns, reply = without_reply(as_turns(prompt, answered=True))
            query = self.engine.encode(turns, question, thinking)
            start = self.chat.escape(reply) + start if reply else start
        if question is not None and not isinstance(prompt, Query):
            if query.question is None:
                raise ForeknowError(
                    f"The question {question!r:.60} is not in its prompt. Give a part of the last message."
                )
            if query.tokens and len(find_question(query.turns, question)) > 1:
                raise ForeknowError(
                    f"The question {question!r:.60} occurs more than once in its message. Give a longer part "
                    "of the message, which occurs once."
                )
        return self.chat.begun(query, start) if start else query

    def reply_tokens(self, text: str) -> Tokens:
        """Return the tokens of a reply to messages. Text that looks like a control token stays text."""
        return self.chat.continuation(text)

    def decode(self, tokens: Sequence[int]) -> str:
        """Spell out tokens, control tokens included."""
        return self.chat.decode(tokens)

    def render(self, prompt: PromptLike) -> str:
        """Return the exact text that the model is given for a prompt, with its template's special tokens."""
        return self.engine.text_of(self.encode(prompt))

    @property
    def supports(self) -> frozenset[str]:
        """The model's abilities: `generation` and, if it is local, `activations`, `scores` and `interventions`."""
        return self.engine.supports

    @property
    def module(self) -> Any:
        """The transformers model."""
        return self.network.module

    @property
    def tokenizer(self) -> Any:
        """The transformers tokenizer."""
        return self.network.tokenizer

    @property
    def device(self) -> torch.device:
        """The device that takes the inputs."""
        return self.network.device

    @property
    def dtype(self) -> torch.dtype:
        """The number format of the weights."""
        return self.network.dtype

    @property
    def fingerprint(self) -> str:
        """A hash of the model as it is now: its weights, buffers, configuration, tokenizer and template."""
        return self.engine.identity().fingerprint

    # The calls above are made from those below, which foreknow's own packages use too. They may change.

    @property
    def network(self) -> Network:
        """The torch model behind a local engine."""
        if self.engine.network is None:
            raise ForeknowError(f"{self.name} is not loaded here, so it can only generate. Use a local model.")
        return self.engine.network

    @property
    def chat(self) -> Chat:
        """The `Chat` that turns text into tokens. Every engine that supports `scores` has one."""
        if self.engine.chat is None:
            raise ForeknowError(f"{self.name} is not loaded here, so it can only generate. Use a local model.")
        return self.engine.chat

    def with_replies(self, query: Query, replies: Sequence[str]) -> Query:
        """Give a query some replies to score. They are data, so text that looks like a control token stays text."""
        return self.chat.with_options(query, [self.chat.escape(reply) for reply in replies])

    def respond(self, queries: Sequence[Query], request: Request) -> list[Reply]:
        """Do any mix of capture, option scoring and generation, in one pass."""
        return self.engine.respond(queries, request)

    def for_some(self, queries: Sequence[Query], rows: Sequence[int]) -> Self:
        """Return the model to use for a call on only these rows of the queries. A stored model narrows its ids."""
        return self

    def _by_token(self, queries: Sequence[Query], request: Request) -> tuple[PerToken, list[Reply]]:
        """Do a request of one read, with a row for each token of its position in place of their mean."""
        (read,), fingerprint = request.reads, self.fingerprint
        found: dict[int, tuple[Activations, Reply]] = {}
        with self.engine.working():
            for rows, reads in reads_by_length(queries, read.kind, read.position):
                own = replace(request.of(rows), reads=reads)
                names = [token.of("gradient") if request.first_options else token.name for token in reads]
                replies = self.for_some(queries, rows).respond([queries[row] for row in rows], own)
                for row, reply in zip(rows, replies, strict=True):
                    values = np.stack([reply.activations[name] for name in names])
                    found[row] = Activations(values, request.layers, read.kind, fingerprint), reply
                    reply.activations = {}
        in_order = [found[row] for row in range(len(queries))]
        return [values for values, _ in in_order], [reply for _, reply in in_order]

    def next_tokens(
        self, prompts: Sequence[PromptLike], cells: Sequence[Intervention], tokens: list[int], divergence: bool = False
    ) -> Grid:
        """Score `tokens` as the next token of each prompt, under each of some alternative interventions.

        The alternatives, called cells, share all the work that they cannot change. With `divergence`, the result also
        says how far each moves the whole distribution.
        """
        self.check(cells)
        queries = self.queries(prompts, [cell.positions for cell in cells])
        return self.grid(queries, side_by_side(cells, len(queries)), tokens, divergence)

    def grid(self, queries: Sequence[Query], edits: Sequence[Edits], tokens: list[int], divergence: bool) -> Grid:
        """Read the next token's log-probabilities under each cell of some edits."""
        return self.engine.grid(queries, edits, tokens, divergence)

    @contextmanager
    def conversations(self, seed: int = 0) -> Iterator[Conversations]:
        """Hold conversations that grow turn by turn. A local model keeps what it has read of each."""
        with self.engine.working():
            yield Conversations(self.engine, seed, self.check)

    def queries(
        self,
        prompts: Sequence[PromptLike],
        positions: Sequence[Position] = (),
        thinking: bool = False,
        answered: bool = False,
    ) -> list[Query]:
        """Encode prompts. Questions are found only if a position needs them, as a shared prefix ends at one.

        With `answered`, a chat may end with the assistant's reply.
        """
        needs_question = any(position in IN_THE_QUESTION for position in positions)
        found = []
        for prompt in as_list(prompts):
            if isinstance(prompt, Query):
                found.append(self._encoded_again(prompt, needs_question, thinking))
                continue
            role, text = without_reply(as_turns(prompt, answered))[0][-1]
            question = text if needs_question and role == "user" else None
            found.append(self.encode(prompt, question, thinking=thinking))
        return found

    def _encoded_again(self, query: Query, needs_question: bool, thinking: bool) -> Query:
        """Give an encoded conversation what a call needs and it lacks: its question, or room for a thought."""
        if not query.turns or query.raw_text is not None:
            return query
        if thinking and not query.thinking:
            if query.start:
                raise ForeknowError("This prompt has begun its reply, so no thought can come first. Drop `thinking`.")
            query = replace(self.engine.encode(query.turns, query.question_text, True), seed=query.seed)
        if needs_question and query.question is None:
            query = replace(
                query, question=self.engine.encode(query.turns, query.turns[-1][1], query.thinking).question
            )
        return query

    def check(self, interventions: Sequence[Intervention]) -> None:
        """Refuse interventions that were not made for this model."""
        if not isinstance(interventions, Sequence) or not all(isinstance(i, Intervention) for i in interventions):
            raise ForeknowError("`interventions` takes a list, such as [Intervention(direction, dose=4)].")
        width = self.network.config.hidden_size if "activations" in self.supports else None
        for intervention in interventions:
            self._checked_layers(intervention.band)
            direction = intervention.direction
            if width and len(direction.vector) != width:
                raise ForeknowError(
                    f"The direction has {len(direction.vector)} values, and {self.name} has a width of {width}. "
                    "Find a direction in this model."
                )
        found_in = {intervention.direction.fingerprint for intervention in interventions} - {""}
        own = self.fingerprint if found_in else ""
        for fingerprint in found_in:
            if difference := model_difference(fingerprint, own):
                raise ForeknowError(
                    f"The direction was found in a model with other weights than {self.name}, or other settings: "
                    f"they differ in their {difference}. Find one in this model, or carry it over on purpose with "
                    'dataclasses.replace(direction, fingerprint="").'
                )

    def _prepare(
        self,
        prompts: Sequence[PromptLike],
        interventions: Sequence[Intervention],
        read_at: Position = "last",
        thinking: bool = False,
        answered: bool = False,
    ) -> tuple[list[Query], tuple[Edits, ...]]:
        self.check(interventions)
        positions = [read_at, *(intervention.positions for intervention in interventions)]
        queries = self.queries(prompts, positions, thinking, answered)
        return queries, edits_of(interventions, len(queries))

    def _with_options(self, queries: Sequence[Query], options: Any) -> list[Query]:
        scored = []
        for query, texts in zip(queries, _options_by_prompt(options, len(queries)), strict=True):
            scored.append(self.chat.with_options(query, texts))
        return scored

    def _with_tokens(self, query: Query, readout: LogOdds, spellings: Sequence[Tokens]) -> Query:
        """Make an option of each spelling. A space that must come first joins them, so that positions stay put."""
        prepared = readout.prepared(self, query)
        space = prepared.tokens[len(query.tokens) :]
        return replace(query if space else prepared, options=tuple(space + tokens for tokens in spellings))

    def _checked_layers(self, layers: Sequence[int]) -> tuple[int, ...]:
        if "activations" not in self.supports:
            raise ForeknowError(f"{self.name} gives no activations. Use a local model.")
        wanted = whole_numbers(layers)
        if not all(0 <= layer < self.n_layers for layer in wanted):
            raise ForeknowError(f"{self.name} has layers 0 to {self.n_layers - 1}; {list(wanted)} were asked for.")
        return wanted


def capture(
    model: Model, prompts: Sequence[PromptLike], layers: Sequence[int] | None = None
) -> Float[np.ndarray, "prompts layers width"]:
    """Read activations at each prompt's last token. This is the same as `model.capture(prompts, layers)`."""
    return model.capture(prompts, layers)


def _server_settings(server: str | Mapping[str, Any]) -> ServerConfig:
    settings = validated(ServerConfig, server if isinstance(server, Mapping) else {"url": server})
    if not settings.url:
        raise ForeknowError('`server` needs a url, such as "http://localhost:8000/v1" or "vllm".')
    return settings


def _position(given: Position, per_token: bool) -> Position:
    return "all" if per_token and given is _LAST else checked_position(given)


def _seeded(queries: Sequence[Query], seed: int) -> list[Query]:
    """Seed each query from `seed`, its prompt, and how often that prompt has come before."""
    seen: dict[Any, int] = {}
    seeded = []
    for query in queries:
        prompt: Any = query.tokens or query.turns
        repeat = seen[prompt] = seen.get(prompt, -1) + 1
        seeded.append(replace(query, seed=query.seed or seed_from(int(seed), prompt, repeat)))
    return seeded


def _checked(decoding: Decoding) -> Decoding:
    if not isinstance(decoding.max_new_tokens, Integral) or decoding.max_new_tokens < 1:
        raise ForeknowError(f"max_new_tokens must be a whole number of 1 or more, not {decoding.max_new_tokens!r}.")
    if not 0 <= decoding.temperature < np.inf:
        raise ForeknowError(f"The temperature must be 0 or more, not {decoding.temperature!r}.")
    return replace(decoding, max_new_tokens=int(decoding.max_new_tokens))


def _options_by_prompt(options: Any, n_prompts: int) -> list[Sequence[str]]:
    if hasattr(options, "shape"):  # An array or a table, which gives its rows.
        options = np.asarray(options).tolist()
    listed = [] if isinstance(options, str) else list(options)
    if listed and all(isinstance(option, str) for option in listed):
        return [listed] * n_prompts
    lists_of_text = all(isinstance(own, list | tuple) and all(isinstance(t, str) for t in own) for own in listed)
    if not lists_of_text or len(listed) != n_prompts or len(set(map(len, listed))) != 1 or not listed[0]:
        raise ForeknowError('Give the options as a list of texts, such as ["Yes", "No"], or an equal one per prompt.')
    return listed
