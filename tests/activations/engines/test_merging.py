from dataclasses import replace

import numpy as np
import parity
import pytest
import tiny

from foreknow.activations.engines.torch_engine import TorchEngine
from foreknow.activations.requests import Query, Read, Request


def alike_queries(seed=0):
    """Prompts of few distinct tokens, so that they begin alike and some are the same."""
    rng = np.random.default_rng(seed)
    prompts = [(9, *rng.integers(5, 7, rng.integers(3, 7)).tolist()) for _ in range(10)]
    return [Query(tokens, question=(2, len(tokens) - 1), seed=n) for n, tokens in enumerate([*prompts, *prompts[:2]])]


def watch_shapes(model, monkeypatch):
    shapes, forward = [], model.network.backend.forward

    def watched(inputs, *rest):
        shapes.append(tuple(inputs["input_ids"].shape))
        return forward(inputs, *rest)

    monkeypatch.setattr(model.network.backend, "forward", watched)
    return shapes


@pytest.mark.parametrize("position", [None, "last", "question", "from_question"])
@pytest.mark.parametrize("architecture", ["llama", "gpt2"])
def test_merged_rows_give_what_each_prompt_gives_alone_whatever_its_own_dose(architecture, position, monkeypatch):
    model, queries = tiny.model(architecture), alike_queries()
    edits = (parity.edits(model, len(queries), cells=1, position=position),) if position else ()
    reads = (Read(), Read(position="question"), Read("mlp", "question_end"))
    request = parity.request(model, 1.0, edits=edits, reads=reads)
    plain = parity.respond(model, queries, request, tuned=False)
    shapes = watch_shapes(model, monkeypatch)
    parity.assert_same_replies(parity.respond(model, queries, request), plain)
    assert any(rows == 1 and n > 2 * len(queries) for rows, n in shapes)


def test_each_distinct_beginning_is_computed_once(monkeypatch):
    model, queries = tiny.model(), [replace(query, question=None) for query in alike_queries()]
    engine = TorchEngine(model.network)
    engine.respond(queries, Request())
    shapes = watch_shapes(model, monkeypatch)
    engine.respond(queries, Request())
    beginnings = {query.tokens[:end] for query in queries for end in range(1, len(query.tokens) + 1)}
    assert sum(rows * n for rows, n in shapes) == len(beginnings)


def test_a_users_hook_sees_a_row_for_each_prompt():
    model, queries, seen = tiny.model(), alike_queries(), []
    model.network.blocks[0].register_forward_hook(lambda _block, _inputs, output: seen.append(len(output)))
    parity.respond(model, queries, Request())
    assert seen[-1] == len(queries)


def test_a_model_that_counts_places_in_its_row_is_not_given_a_long_merged_one(monkeypatch):
    """Llama 4 sharpens its attention from the place `floor_scale` on. No prompt here is that long."""
    sizes = {"intermediate_size_mlp": 48, "num_local_experts": 2, "no_rope_layers": [1, 0, 1], "floor_scale": 20}
    monkeypatch.setitem(tiny.SPECIAL, "llama4", ("llama4_text", tiny.ARCHITECTURES["llama"][1] | sizes))
    model, queries = tiny.model("llama4"), [Query(tuple(range(10 * n, 11 * n + 4))) for n in range(1, 9)]
    plain = parity.respond(model, queries, Request((2,)), tuned=False)
    parity.assert_same_replies(parity.respond(model, queries, Request((2,))), plain)
    assert not model.network.fallbacks
