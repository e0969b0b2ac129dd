import parity
import pytest
import tiny

from foreknow.activations.engines.shared_prefix import SharedPrefixSession
from foreknow.activations.engines.shortcuts import SHORTCUTS, choose_shortcut
from foreknow.activations.requests import Read
from foreknow.records.direction import SITES


@pytest.mark.parametrize("shortcut", SHORTCUTS, ids=lambda s: s.name)
@pytest.mark.parametrize("architecture", ["llama", "gpt2"])
def test_each_shortcut_reads_every_site_and_position_under_an_edit(architecture, shortcut):
    model = tiny.model(architecture)
    model.network.verified = {other: False for other in SHORTCUTS if other != shortcut}
    assert choose_shortcut(model.network, 100) == shortcut
    queries = parity.queries(model)
    reads = tuple(Read(k, p) for k in SITES for p in ("last", "question_end", "question_mean"))
    for position in ("last", "from_question"):
        request = parity.request(model, reads=reads, edits=(parity.edits(model, 6, 1, position=position),))
        plain = parity.respond(model, queries, request, tuned=False)
        parity.assert_same_replies(parity.respond(model, queries, request), plain)
        edits = parity.edits(model, 6, position=position)
        parity.assert_same_grid(parity.grid(model, queries, edits), parity.grid(model, queries, edits, tuned=False))


@pytest.mark.parametrize(
    ("architecture", "length", "expected"),
    [
        *[(name, 100, "shared-prefix attention") for name in ("llama", "qwen2", "qwen3", "gemma", "gpt2", "neox")],
        ("gemma3", 12, "shared-prefix attention"),
        ("gemma3", 100, "padded batches"),
        ("gemma2", 12, "copied prefix cache"),
        ("gptj", 100, "copied prefix cache"),
        ("mamba", 100, None),
    ],
)
def test_each_architecture_takes_the_expected_path(architecture, length, expected):
    shortcut = choose_shortcut(tiny.model(architecture).network, length)
    assert (shortcut and shortcut.name) == expected


def test_a_shortcut_that_gives_wrong_values_is_dropped(monkeypatch):
    attend = SharedPrefixSession.attend
    monkeypatch.setattr(SharedPrefixSession, "attend", lambda *args: attend(*args) * 1.02)
    assert choose_shortcut(tiny.model().network, 100).name == "copied prefix cache"
