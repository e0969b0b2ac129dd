"""What every server must do as torch does, whether it is a mock or the real thing."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import chisquare

from foreknow.activations.requests import Decoding, Request

PROMPTS = ["Is it so?", "A longer prompt, with a comma.", [{"role": "user", "content": "Why?"}]]


def assert_same_replies(served, local, tolerance=1e-4):
    for ours, theirs in zip(served, local, strict=True):
        for name in ("text", "tokens", "stop", "thought", "reasoned", "prompt_tokens", "answer_tokens", "top_token"):
            assert getattr(ours, name) == getattr(theirs, name), name
        assert ours.logprobs == pytest.approx(theirs.logprobs, abs=tolerance)
        assert [ours.top_logprob, ours.entropy] == pytest.approx([theirs.top_logprob, theirs.entropy], abs=1e-4)
        assert ours.activations.keys() == theirs.activations.keys()
        for name, values in theirs.activations.items():
            np.testing.assert_allclose(ours.activations[name], values, atol=1e-3, rtol=1e-3)


def assert_greedy_as_torch(served, local, tolerance=1e-4):
    """Covers lengths, both moments, and a stop that comes after the first stretch of 32 tokens."""
    request = Request((0, 2), moments=("during", "after"), during_tokens=3, decoding=Decoding(8))
    queries = local.queries(PROMPTS)
    assert_same_replies(served.respond(queries, request), local.respond(queries, request), tolerance)

    late_stop = Decoding(70, stop=(r"(?s)(.{34,}?)[A-Za-z]",))
    expected = local.respond(queries, replace(request, decoding=late_stop))
    assert any(reply.stop == "end" and 32 < len(reply.tokens) < 64 for reply in expected)
    assert_same_replies(served.respond(queries, replace(request, decoding=late_stop)), expected, tolerance)


def assert_samples_as_torch(served, local, count=200):
    """A seed fixes a sample, and samples come from the whole distribution: no top-k, top-p or min-p cuts its tail."""
    alone, among_others = (served.generate(some, 6, temperature=1.0, seed=3)[0] for some in (PROMPTS[:1], PROMPTS))
    assert alone.tokens == among_others.tokens != served.generate(PROMPTS[:1], 6, temperature=1.0, seed=4)[0].tokens

    query = replace(local.encode(PROMPTS[0]), options=tuple((token,) for token in range(262)))
    weights = np.exp(np.array(local.respond([query], Request())[0].option_logprobs) / 2)
    drawn = [reply.tokens[0] for reply in served.generate(PROMPTS[:1] * count, 1, temperature=2.0)]
    bands = np.array_split(np.argsort(weights), [90, 170, 222])
    expected = [count * weights[band].sum() / weights.sum() for band in bands]
    assert chisquare([np.isin(drawn, band).sum() for band in bands], expected).pvalue > 1e-3
