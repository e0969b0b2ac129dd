"""An experiment's own settings beside the shared ones, and its calls from several threads."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import tiny

import foreknow

ASKED = [{"role": "user", "content": "Why?"}]
TASK = [{"question": "Why?", "answer": "So."}]


class Rendering(foreknow.Experiment):
    class Result(foreknow.Result):
        prompt: str
        question: str

    def measure(self, study):
        return self.Result(prompt=study.model.render(ASKED), question=study.items[0].question)


class WithTheirNames(Rendering):
    name = "theirs"

    class Settings(foreknow.Settings):
        passage: str = "Once upon a time"
        ignore: int = 3
        chat_template: bool = False


def test_a_field_named_as_a_later_shared_setting_stays_the_experiments_own(tmp_path, tiny_folder):
    run = foreknow.run(WithTheirNames, out=tmp_path, model=tiny_folder, task=TASK, ignore=4)
    expected = {"prompt": "<s>user: Why?</s>assistant:\n", "question": "Why?"}

    class Plain(Rendering):
        follows = "theirs"

    class AlsoTheirs(WithTheirNames):
        follows = "theirs"

    foreknow.run(Plain, out=tmp_path)
    results = foreknow.run(AlsoTheirs, out=tmp_path, ignore=5).results()
    for name, ignore in {"theirs": 4, "plain": [], "also-theirs": 5}.items():
        assert results[name].pop("made_with")["ignore"] == ignore
        assert results[name] == expected
    assert run.manifest["config"]["ignore"] == 4


def test_a_config_switches_off_the_template_of_a_loaded_model(tmp_path):
    model = tiny.model()
    run = foreknow.run(Rendering, out=tmp_path, model=model, task=TASK, chat_template=False)
    assert "Question: Why?" in run.results()["rendering"]["prompt"] and "user: Why?" in model.render(ASKED)


def test_a_studys_model_takes_calls_from_several_threads(tmp_path):
    model, prompts = tiny.model(), [f"Number {number}" for number in range(12)]

    class Threaded(foreknow.Experiment):
        class Result(foreknow.Result):
            scores: list[float]

        def measure(self, study):
            with ThreadPoolExecutor(4) as pool:
                scores = pool.map(lambda prompt: study.model.score([prompt], ["a"]).item(), prompts)
            return self.Result(scores=list(scores))

    run = foreknow.run(Threaded, out=tmp_path, model=model, task=TASK)
    assert run.results()["threaded"]["scores"] == pytest.approx(model.score(prompts, ["a"])[:, 0], abs=1e-4)
    assert len(list(run.prompts())) == len(prompts)
