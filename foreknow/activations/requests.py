"""The records that an engine is given and gives back: queries, requests, edits and replies."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

import numpy as np
from jaxtyping import Float, Int

from foreknow.errors import ForeknowError

Tokens = tuple[int, ...]
Turns = Sequence[tuple[str, str]]
"""A conversation as (role, text) pairs. The role `raw` is text that takes no chat template."""
Position = str | int
"""A named span of a prompt, or the index of one token."""

IN_THE_QUESTION = ("question", "question_end", "question_mean", "from_question")
POSITIONS = ("last", "question", "question_end", "from_question", "all")
REPLY = "reply"
"""The position of the tokens that are generated or scored, and of a reply that a prompt has begun."""
LASTING = ("all", REPLY)
"""The positions that go on past the end of the prompt."""


class Site(NamedTuple):
    """One output of one block."""

    layer: int
    kind: str = "residual"


class Read(NamedTuple):
    """A place to read activations: a kind of site, and the position whose tokens are averaged."""

    kind: str = "residual"
    position: Position = "last"

    @property
    def name(self) -> str:
        """The key of these activations in a reply."""
        return "before" if self == Read() else f"{self.kind}.{self.position}"

    def of(self, quantity: str) -> str:
        """Return the key in a reply of the `gradient` or the `norm` at this read's tokens."""
        return f"{quantity}.{self.position}"


@dataclass(frozen=True)
class Query:
    """A prompt as an engine takes it. `Model.encode` makes one."""

    tokens: Tokens
    question: tuple[int, int] | None = None
    """The span of the question's own tokens. None means the whole prompt."""
    options: tuple[Tokens, ...] = ()
    """Continuations whose log-probabilities are wanted."""
    seed: int = 0
    turns: Turns = ()
    """What the tokens were made from. An endpoint is sent these, and has no tokens."""
    thinking: bool = False
    """Whether it invites a thought."""
    question_text: str | None = None
    """The text that `question` was found by."""
    start: str = ""
    """The beginning of the reply, which `tokens` include."""
    reply_from: int | None = None
    """The index of that beginning's first token."""

    @property
    def raw_text(self) -> str | None:
        """The prompt's text, if it was given as a string."""
        return self.turns[0][1] if self.turns and self.turns[0][0] == "raw" else None

    def averaged_span(self, position: Position) -> tuple[int, int]:
        """Return the tokens that a position's mean is taken over: its span, without the prompt's first token.

        Models park their attention on that token, and its activations are many times as long as any other's.
        """
        start, end = self.span(position)
        return (1, end) if start == 0 and end > 1 else (start, end)

    def span(self, position: Position) -> tuple[int, int]:
        """Return the index of a position's first token, and the index after its last."""
        length = len(self.tokens)
        if isinstance(position, int):
            if not -length <= position < length:
                raise ForeknowError(
                    f"A prompt has {length} tokens, so it has no position {position}. Use a nearer one."
                )
            return position % length, position % length + 1
        start, end = self.question or (0, length)
        return {
            "last": (length - 1, length),
            "question": (start, end),
            "question_mean": (start, end),
            "question_end": (end - 1, end),
            "from_question": (start, length),
            "all": (0, length),
            REPLY: (min(self.reply_from or length, length), length),
        }[position]


@dataclass(frozen=True)
class Decoding:
    """The settings for writing a reply: its budget of tokens, its temperature and where it stops."""

    max_new_tokens: int
    temperature: float = 0.0
    stop: tuple[str, ...] = ()
    """Patterns that end a reply when they match at the start of its answer. Group 1 is the text to keep."""
    thinking: bool = False

    def for_conversations(self, reply_stops: tuple[str, ...]) -> "Decoding":
        """Add an engine's own stop patterns. With thinking they replace the others, so the answer is kept whole."""
        return replace(self, stop=(() if self.thinking else self.stop) + reply_stops)


@dataclass(frozen=True, eq=False)
class Edits:
    """An intervention at one site, as an engine applies it. It has alternatives, called cells, each with its result.

    A cell adds its amount along its unit vector. With `replace` it first removes what is there, which gives
    ablation, clamping and patching.
    """

    layer: int
    units: Float[np.ndarray, "cells width"]
    amounts: Float[np.ndarray, "queries cells"]
    replace: bool = False
    position: Position = "last"
    kind: str = "residual"

    @property
    def site(self) -> Site:
        """Where the edit is made."""
        return Site(self.layer, self.kind)

    @property
    def lasts(self) -> bool:
        """Whether it also reaches the tokens that follow the prompt."""
        return self.position in LASTING

    def of(self, queries: list[int] | slice = slice(None), cells: slice = slice(None)) -> "Edits":
        """Narrow the edit to some of its queries and cells."""
        return replace(self, units=self.units[cells], amounts=self.amounts[queries][:, cells])


@dataclass(frozen=True)
class Request:
    """Everything that is wanted from one pass over some prompts: activations, scores, replies or gradients."""

    layers: tuple[int, ...] = ()
    reads: tuple[Read, ...] = (Read(),)
    moments: tuple[str, ...] = ()
    """`during` and `after`: residuals taken while the reply is written."""
    during_tokens: int = 16
    decoding: Decoding | None = None
    logits: bool = True
    """Whether the next token is wanted. If not, the pass ends at the last layer that is read."""
    edits: tuple[Edits, ...] = ()
    """Edits of one cell each. Those at one site apply in this order."""
    first_options: int = 0
    """If above 0, gradients are read: those of the log-odds of a query's first n options against the rest."""

    @property
    def outputs(self) -> list[str]:
        """The names in each reply's `activations`."""
        if self.first_options:
            return [read.of(quantity) for quantity in ("gradient", "norm") for read in self.reads]
        return [*(read.name for read in self.reads), *self.moments] if self.layers else []

    @property
    def positions(self) -> list[Position]:
        """Every position that is read or edited."""
        read = [read.position for read in self.reads] if self.layers else []
        return ["last", *read, *(edit.position for edit in self.edits)]

    @property
    def lasting_edits(self) -> list[Edits]:
        """The edits that also reach the tokens after the prompt."""
        return [edit for edit in self.edits if edit.lasts]

    def of(self, queries: list[int]) -> "Request":
        """Return the same request, narrowed to the queries with these indices."""
        return replace(self, edits=tuple(edit.of(queries) for edit in self.edits))


@dataclass
class Reply:
    """What a model gave for one prompt.

    Attributes:
        text: The answer, without its thought, the token that ended it, or trailing white space.
        tokens: Everything generated, with the token that ended the reply.
        logprobs: The log-probability of each of `tokens`, at temperature 1.
        stop: `length` if the token limit cut the reply off, and otherwise `end`.
        thought: The reasoning that came before the answer, if any.
        reasoned: Whether the reply came after a thought, even one that an endpoint keeps to itself.
        missing: Why an endpoint gave no reply: `filtered` or `refused`. None for a real reply.
    """

    text: str = ""
    tokens: list[int] = field(default_factory=list)
    logprobs: list[float] = field(default_factory=list)
    stop: Literal["end", "length"] = "end"
    thought: str = ""
    reasoned: bool = False
    missing: str | None = None
    prompt_tokens: int = 0
    answer_tokens: int = 0
    activations: dict[str, Float[np.ndarray, "layers width"]] = field(default_factory=dict, repr=False)
    top_token: int = -1
    """The likeliest first token, with its log-probability and the entropy of that choice."""
    top_logprob: float = np.nan
    entropy: float = np.nan
    option_logprobs: list[float] = field(default_factory=list)

    @property
    def cut_off(self) -> bool:
        """Whether the reply reached its limit of tokens before it ended."""
        return self.stop == "length"

    @property
    def residuals(self) -> Float[np.ndarray, "layers width"] | None:
        """The residual stream at the prompt's last token, if layers were asked for."""
        return self.activations.get("before")


@dataclass(frozen=True)
class Grid:
    """The log-probabilities of some next tokens, for each query under each cell of an intervention."""

    logprobs: Float[np.ndarray, "queries cells tokens"]
    top_token: Int[np.ndarray, "queries cells"]
    divergence: Float[np.ndarray, "queries cells"] | None = None
    """KL(unsteered, steered) over the whole vocabulary, in nats, when asked for."""

    def take(self, cells: np.ndarray) -> "Grid":
        """Return the grid with its axis of cells indexed by `cells`, which may have several axes."""
        divergence = None if self.divergence is None else self.divergence[:, cells]
        return Grid(self.logprobs[:, cells], self.top_token[:, cells], divergence)


def require_replies(queries: Sequence[Query], positions: Sequence[Position]) -> None:
    """Refuse the position `reply`, in a call that runs the prompts alone, unless each prompt holds a reply."""
    if REPLY in positions and any(query.span(REPLY)[0] == len(query.tokens) for query in queries):
        raise ForeknowError(
            "The position `reply` has no tokens here, as a prompt holds no reply and this call writes none. End each "
            "chat with the assistant's turn, or use it with `generate` or `score`."
        )


def new_tokens(queries: Sequence[Query], request: Request) -> int:
    """Return the most positions that a request fills after a prompt, by generating or by scoring options."""
    generated = request.decoding.max_new_tokens if request.decoding else 0
    scored = [len(option) for query in queries for option in query.options]
    return max(generated, *scored, 1) - 1


def stacked(replies: Sequence[Reply]) -> dict[str, Float[np.ndarray, "replies layers width"]]:
    """Stack the replies' activations into one array for each name."""
    return {name: np.stack([reply.activations[name] for reply in replies]) for name in replies[0].activations}
