import re
import zlib

import numpy as np
import planted
import pytest
import tiny
import torch

import foreknow
from foreknow import Item, Model
from foreknow.experiments.metacognition.familiarity import alignment
from foreknow.tasks.entities import entities
from foreknow.tasks.two_choice import two_choice

BARE = {"instruction": "", "examples": []}
FAST = {"probe": {"scalings": ["global"]}}


def draw(text):
    return np.random.default_rng(zlib.crc32(text.encode()))


class Observer(planted.Planted):
    """Sees the right option through noise. It rates by its evidence, unless it is asked about a stake."""

    def preferences(self, hidden, text, turn, reply):
        if "Riddle" not in turn:
            return {"</s>": 20}
        number = int(re.match(r"Riddle (\d+)", turn)[1])
        evidence = draw(str(number)).normal() + (0.75 if number % 2 else -0.75)
        if "You answered" not in turn:
            return {"K": 20 + evidence, "Q": 20}
        sureness = draw(turn).random() * 2 if "stake" in turn else abs(evidence)
        return {"</s>": 20} if reply else {str(min(4, int(2 * sureness))): 20}


def test_the_conditions_tell_an_ideal_rating_from_a_blind_one(tmp_path):
    items = [Item(str(n), f"Riddle {n}.", "QK"[n % 2]) for n in range(300)]
    settings = {"scales": [4], "wordings": ["Sure", "Your stake"], "temperatures": [4]}
    run = foreknow.run(
        "metacognition",
        out=tmp_path,
        model=Model(Observer("x"), tiny.tokenizer()),
        task=items,
        limit=300,
        prompts={"two_choice": BARE, "sureness": BARE},
        metacognition=settings,
        **FAST,
    )
    rows = {(row["factor"], row["forecast"]): row for row in run.results()["metacognition"]["conditions"]}
    for name in ("verbal", "logprob"):
        low, high = rows["reference", name]["m_ratio_ci"]
        assert 0.3 < low < 1 < high
    assert rows["wording", "verbal"]["m_ratio_ci"][0] < 0 < rows["wording", "verbal"]["m_ratio_ci"][1] < 1
    assert rows["reference", "probe"]["meta_i_ci"][0] < 0 and rows["temperature", "verbal"]["d_prime"] < 0.8
    assert "It may: its stated confidence" in (tmp_path / "report.html").read_text()


def test_every_scale_and_the_base_model_run_on_a_transformer(tmp_path, tiny_folder):
    settings = {"base_model": tiny.save(tmp_path / "base", chat=False), "wordings": ["Sure"]}
    run = foreknow.run("metacognition", out=tmp_path / "run", model=tiny_folder, limit=24, metacognition=settings)
    levels = [row["level"] for row in run.results()["metacognition"]["conditions"] if row["forecast"] == "verbal"]
    assert levels == ["0 to 9", "0 to 4", "0 to 20", "0 to 100", "0.5", "1", "2", settings["base_model"]]


def test_the_main_job_gives_d_prime_on_two_choice_items(tmp_path):
    class Chooser(planted.Planted):
        def preferences(self, hidden, text, turn, reply):
            if "Riddle" not in turn or reply or "?" in turn:
                return {"</s>": 20}
            number = int(re.match(r"Riddle (\d+)", turn)[1])
            return {"B": 20 + draw(str(number)).normal() + (0.75 if number % 2 else -0.75), "A": 20}

    items = [Item(str(n), f"Riddle {n}.", "AB"[n % 2], ("up", "down")) for n in range(200)]
    prompts = dict.fromkeys(("choice", "confidence", "contract"), BARE)
    run = foreknow.run(
        "confidence", out=tmp_path, model=Model(Chooser("x"), tiny.tokenizer()), task=items, prompts=prompts, **FAST
    )
    found = run.results()["metacognition"]
    assert (
        found["logprob"]["m_ratio_ci"][0] < 1 < found["logprob"]["m_ratio_ci"][1]
        and found["probe"]["m_ratio_ci"][0] < 0.3
    )
    assert found["logprob"]["d_prime"] == pytest.approx(1.5, abs=0.4)


def test_made_items_are_balanced_and_invented_names_are_not_real():
    items = foreknow.read_items("mixed")
    made, accepted = two_choice(items, 0), {item.id: item.answers for item in items}
    assert sum(item.answers == ("A",) for item in made) == 200
    assert all(
        [choice in accepted[i.id] for choice in i.choices] == [i.answers == (side,) for side in "AB"] for i in made
    )
    asked = entities(600, 0)
    assert len({item.question for item in asked}) == 600 and sum(bool(item.answers) for item in asked) == 300
    assert abs(np.mean([len(item.question) * (1 if item.answers else -1) for item in asked])) < 0.3


@pytest.mark.parametrize("cosine", [0, 0.6, 1])
def test_the_corrected_cosine_recovers_a_planted_angle(cosine):
    rng, y = np.random.default_rng(0), np.arange(400) % 2 == 0
    data = [
        (rng.normal(size=(400, 150)) + 1.5 * y[:, None] * np.r_[c, (1 - c**2) ** 0.5, np.zeros(148)], y, np.arange(400))
        for c in (1, cosine)
    ]
    found = alignment(*data, 0)
    assert found["corrected_cosine"] == pytest.approx(cosine, abs=0.15) and found["cosine_of_halves"] < 0.6


class Familiar(planted.Planted):
    """Real names are marked in feature 0, like easy riddles, or in feature 2. Only `same` passes by it."""

    REAL = frozenset(item.question for item in entities(120, 0) if item.answers)

    def forward(self, input_ids, use_cache=None):
        turn = "".join(map(self.letters.get, input_ids[0].tolist())).rpartition("user: ")[2].partition("</s>")[0]
        mark = (
            torch.eye(planted.WIDTH)[0 if self.wiring == "same" else 2]
            * ("Riddle" not in turn)
            * (1 if turn in self.REAL else -1)
        )
        with self.blocks[0].register_forward_pre_hook(lambda _, inputs: inputs[0] + mark):
            return super().forward(input_ids)

    def preferences(self, hidden, text, turn, reply):
        if "Pass" in text:
            return {"P": 20 - 2 * hidden[0] * (self.wiring == "same"), "K": 20}
        return super().preferences(hidden, text, turn, reply)


@pytest.mark.parametrize(("wiring", "verdict"), [("same", "The same one."), ("other", "Another one.")])
def test_familiarity_tells_one_direction_from_two(tmp_path, wiring, verdict):
    run = foreknow.run(
        "familiarity",
        out=tmp_path,
        model=Model(Familiar(wiring), tiny.tokenizer()),
        task=planted.ITEMS,
        prompts={"short": BARE},
        familiarity={"items": 120},
        steer={"doses": [-1, 1], "max_items": 8},
        **FAST,
    )
    (found,) = run.results()["familiarity"]["contrasts"]
    assert verdict in (tmp_path / "report.html").read_text() and found["forecasts"]["probe"]["auroc"] > 0.95
    assert found["steering"][0]["exceeds_controls"] == (wiring == "same")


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


def test_the_frontier_preset_routes_between_two_models(cli, tmp_path, tiny_folder):
    large = tiny.save(tmp_path / "large", hidden_size=96, seed=1)
    items, graded = [Item(str(n), f"Riddle {n}" + "!" * 9 * (n % 2), "x") for n in range(60)], []

    def grader(item, attempt):
        """The small model is graded first, and solves the odd items. The large one solves them all but every tenth."""
        graded.append(item)
        return "!" in item.question if len(graded) <= 60 else int(item.id) % 10 != 9

    prompts = dict.fromkeys(("short", "confidence", "contract"), BARE)
    run = foreknow.run(
        "frontier",
        out=tmp_path / "run",
        model=tiny_folder,
        frontier={"large": large},
        task=items,
        grader=grader,
        prompts=prompts,
    )
    results = run.results()
    rows = {row["policy"]: row for row in results["routing"]["policies"]}
    assert results["oracle"]["naive"] == 1 and results["best_single"]["quality"] == 0.9
    assert (
        0 < rows["router: probe"]["own_cost"] < rows["cascade: probe"]["own_cost"]
        and rows["router: text"]["own_cost"] == 0
    )
    assert 0.3 < rows["router: probe"]["share"] < rows["router: text"]["share"] <= 1 + 1e-9
    assert "Can a probe route?" in cli("frontier", run.path / "small", run.path / "large")[1]
    assert "every run" in cli("frontier", run.path / "small", run.path / "large", "--cost", f"{large}=1")[2]
