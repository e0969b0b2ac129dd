"""Shared by the tests that compare one path through a model with another."""

from dataclasses import replace

import numpy as np

from foreknow.activations.engines.torch_engine import TorchEngine
from foreknow.activations.requests import Decoding, Edits, Read, Request

QUESTIONS = ["Why?", "What is 12 + 30?", "Name a river.", "Who?", "Where does the longest night fall?", "2*2"]


def queries(model):
    turns = [("system", "Be brief."), ("user", "Hi"), ("assistant", "Yes")]
    options = tuple(model.chat.continuation(text) for text in ("7", "10%", "100%"))
    return [
        replace(model.chat.query([*turns, ("user", q)], q), options=options[: 1 + i % 3], seed=i)
        for i, q in enumerate(QUESTIONS)
    ]


def request(model, temperature=0.0, **changes):
    # The stop pattern ends rows at different steps, so that finished rows get dropped.
    decoding = Decoding(6, temperature, stop=(r"(?s)(.*)[a-z]",))
    full = Request(tuple(range(model.n_layers)), (Read(),), ("during", "after"), 2, decoding)
    return replace(full, **changes)


def edits(model, rows, cells=5, **changes):
    rng = np.random.default_rng(0)
    units = rng.normal(size=(cells, model.network.config.hidden_size)).astype(np.float32)
    units /= np.linalg.norm(units, axis=1, keepdims=True)
    return replace(Edits(1, units, 3 * rng.normal(size=(rows, cells))), **changes)


def respond(model, asked, wanted, **options):
    return TorchEngine(model.network, **options).respond(asked, wanted)


def grid(model, asked, cells, **options):
    return TorchEngine(model.network, **options).grid(asked, [cells], [5, 40, 99], divergence=True)


def assert_same_replies(ours, theirs, tolerance=2e-4):
    for a, b in zip(ours, theirs, strict=True):
        assert (a.tokens, a.text, a.stop, a.top_token) == (b.tokens, b.text, b.stop, b.top_token)
        for name in ("logprobs", "option_logprobs", "entropy", "top_logprob"):
            np.testing.assert_allclose(getattr(a, name), getattr(b, name), atol=tolerance * 5)
        assert a.activations.keys() == b.activations.keys()
        for name, values in b.activations.items():
            np.testing.assert_allclose(a.activations[name], values, atol=tolerance * np.abs(values).max())


def assert_same_grid(ours, theirs, tolerance=1e-3):
    np.testing.assert_allclose(ours.logprobs, theirs.logprobs, atol=tolerance)
    np.testing.assert_allclose(ours.divergence, theirs.divergence, atol=tolerance)
    np.testing.assert_array_equal(ours.top_token, theirs.top_token)
