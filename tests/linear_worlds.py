"""Linear models in NumPy whose use of a direction is known exactly, for the steering test and its error rates.

An item's activations are noise with a power-law spectrum, plus its topic, its length and its success. The decision's
log-odds are a weighted sum of the activations and of whatever is added to them.
"""

from dataclasses import dataclass
from functools import cache
from types import SimpleNamespace

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit

from foreknow import LogOdds, Model, Reply
from foreknow.activations.requests import Grid, Query
from foreknow.steering import steering_test

WIDTH, LAYERS = 256, 4
READS = {"question_end": 1.0, "last": 0.5}
"""How much of the success signal each place holds."""
SIGNAL_BY_LAYER = np.array([0.25, 0.75, 1.0, 1.0])
REACH = {"question": [1, 1, 0.5, 0], "from_question": [1, 1, 1, 1], "last": [0, 0, 0.5, 1]}
"""How much of a vector that is added at these tokens reaches the decision, by layer."""
QUESTION_ALONE = {"question": [1, 1, 0, 0], "from_question": [1, 1, 0, 0], "last": [0, 0, 0, 0]}
WORDS = ("Yes", "No", "A", "B")
"""Their tokens are 0 to 3, and a labelling has the number of its word for accepting."""
SUCCESS, RIVAL, LENGTH = 5, 0, 2
"""The features that hold success, a rival for the decision, and the question's length."""


@dataclass(frozen=True)
class World:
    success: float = 0.0
    """The decision's weight on the feature of success. The classes lie `signal` apart in it."""
    signal: float = 1.0
    rival: float = 0.0
    length: float = 0.0
    weak_rivals: float = 0.0
    """The spread in log-odds that comes from all the other features together."""
    incidental: float = 0.0
    """The standard deviation, between models, of a further weight on success."""
    likes_yes: float = 0.0
    """A weight on success that favours Yes and A, whatever they mean."""
    question_alone: bool = False
    unequal_groups: bool = False
    ignores_labels: bool = False
    skewed_lengths: bool = False
    """A few questions are very long, and both success and the feature of length go by the length's logarithm."""
    small_topics: bool = False
    """Each topic has four items, and the rival feature holds how easy the topic is."""


@cache
def spreads(dimension):
    """Standard deviations that fall as a power of their rank, for an effective dimension. Success has 1."""
    ranks = np.arange(1.0, WIDTH + 1)
    power = brentq(lambda a: (ranks**-a).sum() ** 2 / (ranks ** (-2 * a)).sum() - dimension, 0, 5)
    return (ranks / ranks[SUCCESS]) ** (-power / 2)


class LinearModel(Model):
    """Stands in for a network. A prompt's first token is its item, and its second is its labelling."""

    name, n_layers, fingerprint = "linear", LAYERS, ""
    supports = frozenset({"activations", "scores", "interventions"})
    chat = SimpleNamespace(
        first_tokens=lambda *words: [[WORDS.index(word)] for word in words],
        spelled_out=lambda _, tokens: [(token,) for token in tokens],
        decode=lambda tokens: "." * len(tokens),
        before_words=lambda query, _: query,
    )

    def __init__(self, world, n_items, dimension=50, seed=0):
        rng, scales = np.random.default_rng(seed), spreads(dimension)
        self.world, self.reach = world, QUESTION_ALONE if world.question_alone else REACH
        self.groups = np.arange(n_items)
        if world.unequal_groups:
            shares = 1 / np.arange(1, n_items // 3 + 1) ** 1.2
            self.groups = rng.choice(len(shares), n_items, p=shares / shares.sum())
        self.topics = self.groups % 4
        self.lengths = rng.integers(4, 17, n_items)[self.groups]
        chances = np.array([0.25, 0.4, 0.6, 0.75])[self.topics] - 0.035 * (self.lengths - 10)
        shortness, ease = (10 - self.lengths) / 2, np.zeros(n_items)
        if world.skewed_lengths:
            shortness = 2 * rng.normal(size=n_items)
            self.lengths = np.exp(2.7 - 0.4 * shortness).astype(int) + 2
            chances = expit(0.75 * shortness)
        if world.small_topics:
            self.topics = self.groups // 4
            ease = rng.normal(size=n_items)[self.topics]
            chances = expit(2 * ease)
        self.y = rng.random(n_items)[self.groups] < chances

        # Half of the noise's variance belongs to the item's group, and is the same at every layer.
        shared = rng.standard_normal((n_items, 1, 1, WIDTH), np.float32)[self.groups]
        own = rng.standard_normal((n_items, len(READS), LAYERS, WIDTH), np.float32)
        self.x = (shared + own) * (scales / 2**0.5).astype(np.float32)
        self.x += (rng.normal(size=(4, 1, 1, WIDTH)) * scales).astype(np.float32)[self.topics % 4]
        self.gaps = world.signal * np.outer(list(READS.values()), SIGNAL_BY_LAYER)
        self.x[..., SUCCESS] += self.y[:, None, None] * self.gaps
        self.x[..., LENGTH] += shortness[:, None, None]
        self.x[..., RIVAL] += ease[:, None, None] * scales[RIVAL]

        self.weights = world.weak_rivals * rng.normal(size=WIDTH) / (scales * WIDTH**0.5)
        self.weights[[SUCCESS, RIVAL, LENGTH]] = [
            world.success + world.incidental * rng.normal(),
            world.rival / scales[RIVAL],
            world.length,
        ]
        # Each offer has a gradient of its own, round the model's.
        self.strengths = 1 + 0.5 * rng.normal(size=n_items)

    def true_effects(self, read_at, positions):
        """The effect at each layer, in log-odds per class gap."""
        return self.weights[SUCCESS] * self.gaps[list(READS).index(read_at)] * self.reach[positions]

    def prompts(self, labelling=-1):
        lengths = self.lengths.tolist()
        return [Query((item, labelling, *[0] * length), (1, 1 + length)) for item, length in enumerate(lengths)]

    def test(self, labellings=(0, 1, 2, 3), **options):
        decisions = [(self.prompts(n), LogOdds(WORDS[n], WORDS[n ^ 1])) for n in labellings]
        options = {"groups": self.groups, "topics": self.topics, "fitted_items": 5000} | options
        return steering_test(self, self.prompts(), options.pop("y", self.y), decisions, **options)

    def queries(self, prompts, positions=(), thinking=False, answered=False):
        return [prompt if isinstance(prompt, Query) else Query((0, 0, 0)) for prompt in prompts]

    def check(self, interventions):
        pass

    def _gradient(self, query):
        """The gradient of the log-odds of accepting, with respect to a vector that all reaches the decision."""
        item, labelling = query.tokens[:2]
        swapped = -1 if labelling % 2 else 1
        gradient = self.weights * self.strengths[item] * (swapped if self.world.ignores_labels else 1)
        gradient[SUCCESS] += swapped * self.world.likes_yes
        return gradient

    def _next_token(self, query, change, tokens):
        """The log-probabilities of some tokens, and the likeliest token."""
        item, accept = query.tokens[:2]
        log_odds = self._gradient(query) @ self.x[item, 0, -1] + change
        logprobs = np.full((*np.shape(change), len(WORDS)), -30.0)
        logprobs[..., accept], logprobs[..., accept ^ 1] = -np.logaddexp(0, -log_odds), -np.logaddexp(0, log_odds)
        return logprobs[..., tokens], np.where(log_odds > 0, accept, accept ^ 1)

    def respond(self, queries, request):
        layers, replies = list(request.layers), []
        for query in queries:
            reply = Reply()
            for read in request.reads:
                if request.first_options:
                    reach = np.array(self.reach[read.position])[layers, None]
                    reply.activations[read.of("gradient")] = reach * self._gradient(query)
                    reply.activations[read.of("norm")] = np.full((len(layers), 1), 40.0)
                else:
                    reply.activations[read.name] = self.x[query.tokens[0], int(read.position == "last")][layers]
            if query.options:
                logprobs, top = self._next_token(query, 0.0, [option[0] for option in query.options])
                reply.option_logprobs, reply.top_token = logprobs.tolist(), int(top)
            replies.append(reply)
        return replies

    def grid(self, queries, edits, tokens, divergence):
        (edit,) = edits
        measured = []
        for query, amounts in zip(queries, edit.amounts, strict=True):
            change = self.reach[edit.position][edit.layer] * amounts * (edit.units @ self._gradient(query))
            measured.append(self._next_token(query, change, tokens))
        logprobs, top = map(np.array, zip(*measured, strict=True))
        return Grid(logprobs, top, np.zeros(top.shape))


NULLS = {
    "knows nothing": World(signal=0, success=1, weak_rivals=1),
    "the same, with very unequal groups": World(signal=0, success=1, weak_rivals=1, unequal_groups=True),
    "knows, and decides by an independent feature": World(rival=2),
    "knows, and decides by question length": World(length=1),
    "the same, by its logarithm, with a few very long questions": World(length=1, skewed_lengths=True),
    "knows, and decides by topic, with four items in each": World(rival=1, small_topics=True),
    "acts on it by 0.0001": World(success=0.0001),
    "acts on it by -1": World(success=-1),
}
INCIDENTAL = {"has an incidental effect, 0 ± 0.1 between models": World(incidental=0.1, weak_rivals=1)}
TRUTHS = {
    "acts on it by 1, and on nothing else": World(success=1),
    "by 0.5, beside one strong rival feature": World(success=0.5, rival=2),
    "by 0.5, beside many weak rivals": World(success=0.5, weak_rivals=1),
    "the same, at the question's tokens alone": World(success=0.5, weak_rivals=1, question_alone=True),
}


def covers_the_truth(model, test):
    """Whether every interval on the map holds its cell's true effect."""
    for row in test.result.map.rows:
        truth = model.true_effects(row.read_at, row.positions)
        if (truth < np.array(row.lower) - 1e-9).any() or (truth > np.array(row.upper) + 1e-9).any():
            return False
    return True
