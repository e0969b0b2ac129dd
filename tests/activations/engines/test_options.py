from dataclasses import replace

import numpy as np
import parity
import pytest
import tiny

from foreknow.activations.engines import options, shared_prefix
from foreknow.activations.requests import Query, Request


def random_options(rng, count):
    """Few distinct tokens, so that options share beginnings, repeat, and begin one another."""
    return tuple(tuple(rng.integers(5, 8, rng.integers(1, 5)).tolist()) for _ in range(count))


@pytest.mark.parametrize("most_nodes", [0, 40, 512])
@pytest.mark.parametrize("architecture", ["llama", "gpt2"])
def test_a_tree_of_options_scores_as_each_option_alone(architecture, most_nodes, monkeypatch):
    monkeypatch.setattr(options, "_MOST_NODES", most_nodes)
    monkeypatch.setattr(shared_prefix, "_MASK_VALUES", 1)  # A large tree is then attended from in pieces.
    model, rng = tiny.model(architecture), np.random.default_rng(0)
    counts = zip(parity.queries(model), [24, 0, 3, 9, 1, 12], strict=True)
    queries = [replace(query, options=random_options(rng, count)) for query, count in counts]
    request = parity.request(model, 0.0)
    plain = parity.respond(model, queries, request, tuned=False)
    parity.assert_same_replies(parity.respond(model, queries, request), plain)


def test_a_whole_scale_takes_one_pass(monkeypatch):
    model, passes = tiny.model(), []
    read = options._after_each_node
    monkeypatch.setattr(options, "_after_each_node", lambda *given: passes.append(given[1]) or read(*given))
    scale = tuple((tens, units, 50) for tens in range(5, 10) for units in (20, 21))
    replies = parity.respond(model, [replace(query, options=scale) for query in parity.queries(model)], Request())
    assert [len(trees[0]) for trees in passes] == [5 + 10]
    assert all(len(reply.option_logprobs) == 10 for reply in replies)


def test_a_prompt_that_fills_the_context_is_scored_beside_another_rows_tree():
    model = tiny.model("gpt2", n_positions=16)
    queries = [Query(tuple(range(5, 21)), options=((5,),)), Query((7, 8), options=((5, 6), (6, 7)))]
    plain = parity.respond(model, queries, Request(), tuned=False)
    parity.assert_same_replies(parity.respond(model, queries, Request()), plain)
