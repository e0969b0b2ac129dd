import random

import parity
import pytest
import tiny

from foreknow.activations.engines import tuned
from foreknow.activations.engines.dialogues import Dialogues
from foreknow.activations.engines.torch_engine import TorchEngine


@pytest.mark.parametrize("architecture", ["llama", "gpt2", "gemma3"])
def test_a_kept_cache_gives_what_reading_everything_afresh_gives(architecture):
    """Conversations grow unevenly, are rewritten, steered, asked aside and ended."""
    model, rng = tiny.model(architecture), random.Random(0)
    turns = {key: [("system", "Be brief.")] for key in "abcd"}
    whole = 0
    engine = TorchEngine(model.network)
    with engine.working():
        dialogues = Dialogues(engine)
        for step in range(8):
            for own in turns.values():
                if len(own) > 3 and rng.random() < 0.3:
                    del own[-2:]
                own.append(("user", " ".join(rng.choices(parity.QUESTIONS, k=rng.randint(1, 3)))))
            aside = step % 3 == 2
            queries = {key: model.chat.query(turns[key]) for key in (list(turns)[::-2] if aside else turns)}
            edits = (parity.edits(model, len(queries), 1),) if step in (3, 4) else ()
            request = parity.request(model, edits=edits)
            ours = dialogues.respond(queries, request, aside)
            parity.assert_same_replies(ours, parity.respond(model, list(queries.values()), request, tuned=False))
            whole += sum(len(query.tokens) for query in queries.values())
            for own in turns.values():
                own.append(("assistant", "Yes"))
            if step == 3:
                del turns["b"]
    assert dialogues.tokens_read == whole if architecture == "gemma3" else dialogues.tokens_read < whole / 2


def test_a_turn_that_was_interrupted_can_be_asked_again(monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    model = tiny.model()
    dialogues, request = Dialogues(TorchEngine(model.network)), parity.request(model)
    queries = dict(enumerate(parity.queries(model)[:2]))
    dialogues.respond(queries, request)
    swapped = dict(reversed(queries.items()))
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(tuned, "respond_in_session", interrupt)
        dialogues.respond(swapped, request)
    plain = parity.respond(model, list(swapped.values()), request, tuned=False)
    parity.assert_same_replies(dialogues.respond(swapped, request), plain)
