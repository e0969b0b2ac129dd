import planted
import pytest
import tiny

import foreknow
from foreknow import Model

BARE = {"instruction": "", "examples": []}
FAST = {"probe": {"scalings": ["global"]}}


class Introspective(planted.Planted):
    """With access, it reports feature 0, and writes a question that is easy when it aims for 1."""

    def preferences(self, hidden, text, turn, reply):
        if "Label?" in turn:
            return {"1": 20 + (hidden[0] if self.wiring == "access" else hidden[5]), "0": 20}
        if "Write a question" in turn:
            wanted = "easy" if "1" in turn and self.wiring == "access" else "hard"
            if len(reply) < 4:
                return {wanted[len(reply)]: 20}
            return dict.fromkeys("0123456789", 20) if len(reply) < 7 else {"</s>": 20}
        return super().preferences(hidden, text, turn, reply)


@pytest.mark.parametrize("wiring", ["access", "none"])
def test_neurofeedback_finds_access_only_where_it_is_planted(tmp_path, wiring):
    settings = {"examples": 4, "written": 10, "components": 1, "controls": 1}
    run = foreknow.run(
        "neurofeedback",
        out=tmp_path,
        model=Model(Introspective(wiring), tiny.tokenizer()),
        task=planted.ITEMS,
        prompts={"short": BARE},
        neurofeedback=settings,
        **FAST,
    )
    probe = run.results()["neurofeedback"]["directions"][0]
    assert (probe["auroc_ci"][0] > 0.5, probe["d_ci"][0] > 0) == (wiring == "access",) * 2
