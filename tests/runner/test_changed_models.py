"""Work is read back only for the model as it is at the call, and small calls stay cheap."""

import json
import shutil

import numpy as np
import pytest
import tiny
import torch
from spies import prompts_sent

import foreknow
from foreknow import ForeknowError, Model
from foreknow.store import parts, writer


def measured(measure, out, model, **settings):
    """Runs a function of the study as an experiment, and gives its values."""

    class Trial(foreknow.Experiment):
        class Result(foreknow.Result):
            values: list

        def items(self, settings):
            return [{"question": "a", "answer": "b"}]

        def measure(self, study):
            return self.Result(values=measure(study))

    return foreknow.run(Trial, out=out, model=model, **settings).results()["trial"]["values"]


def score(model):
    return float(model.score(["abc"], ["d"])[0, 0])


def scaled(model, scale):
    return model.module.model.embed_tokens.register_forward_hook(lambda _, __, output: scale * output)


def under_a_hook(model, scale):
    with scaled(model, scale):
        return score(model)


def test_work_under_an_unnamed_hook_is_never_read_back_or_left_behind(tmp_path):
    model = tiny.model()
    for scales in ([-3, 5], [-1, 5]):
        found = measured(
            lambda study, s=scales: [score(study.model), *(under_a_hook(study.model, n) for n in s)], tmp_path, model
        )
        assert found == pytest.approx([score(model), *(under_a_hook(model, scale) for scale in scales)])
    assert len(set(found)) == 3 and len(list(tmp_path.glob("parts/score/*"))) == 3


def test_work_under_a_named_hook_is_read_back(tmp_path, monkeypatch):
    model, sent = tiny.model(), prompts_sent(monkeypatch)
    for scale in (-3, 5, -3):
        measured(lambda study, s=scale: [under_a_hook(study.using(study.model, f"scale {s}"), s)], tmp_path, model)
    assert len(sent) == 2


def test_shards_refuse_an_unnamed_hook(tmp_path, job_config):
    model = tiny.model()
    with scaled(model, 2), pytest.raises(ForeknowError, match="hook that has no name"):
        foreknow.collect(job_config, out=tmp_path, model=model, shard=(1, 2))


def test_weights_that_are_loaded_between_two_calls_are_seen(tmp_path):
    def measure(study):
        before = score(study.model)
        study.model.module.load_state_dict(tiny.module(seed=1).state_dict())
        return [before, score(study.model)]

    assert measured(measure, tmp_path, tiny.model()) == pytest.approx([score(tiny.model()), score(tiny.model(seed=1))])


def other_template(model):
    model.tokenizer.chat_template = model.tokenizer.chat_template.replace(": ", " says ")


def other_tokenizer(model):
    model.tokenizer.add_tokens(["aaa"])


def other_config(model):
    model.module.config.rms_norm_eps = 0.1


def other_buffer(model):
    model.module.model.layers[0].register_buffer("shift", torch.ones(1))


def other_weights(model):
    model.module.load_state_dict(tiny.module(seed=1).state_dict())


@pytest.mark.parametrize("change", [other_template, other_tokenizer, other_config, other_buffer, other_weights])
def test_a_changed_checkpoint_is_refused_by_a_follow_up_and_by_predict(copied, tiny_folder, change):
    model, before = Model(tiny_folder), copied.results()
    foreknow.predict(copied, ["a"], model=model)
    change(model)
    for call in (lambda: foreknow.steer(copied, model=model), lambda: foreknow.predict(copied, ["a"], model=model)):
        with pytest.raises(ForeknowError, match=r"are not those|is not the one"):
            call()
    assert copied.results() == before and not (copied.path / "earlier").exists()


def test_a_checkpoint_that_is_edited_on_disk_is_computed_again(tmp_path, tiny_folder):
    folder = shutil.copytree(tiny_folder, tmp_path / "model")
    before = measured(lambda study: [score(study.model)], tmp_path / "out", folder)
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"rms_norm_eps": 0.1}))
    after = measured(lambda study: [score(study.model)], tmp_path / "out", folder)
    assert after == pytest.approx([score(Model(folder))]) and after != pytest.approx(before)


def test_stored_activations_carry_their_layers_site_and_model(tmp_path):
    def measure(study):
        x = study.model.capture(["a", "bc"], [2, 0], site="mlp")
        assert (x.layers, x.site, x.fingerprint) == ((2, 0), "mlp", model.fingerprint)
        np.testing.assert_allclose(x, model.capture(["a", "bc"], [2, 0], site="mlp"), atol=1e-6)
        return foreknow.attempt(study).y.tolist()

    model = tiny.model()
    measured(measure, tmp_path, model, attempt={"max_new_tokens": 1})
    x = foreknow.Run(tmp_path).residuals()[:, 1:]
    assert (x.layers, x.site, x.fingerprint) == ((1, 2), "residual", model.fingerprint)


def test_small_calls_neither_list_the_folder_nor_rewrite_the_manifest_each_time(tmp_path, monkeypatch):
    listings, sizes, keys, write = [], [], parts.Parts.keys, writer.write_json
    monkeypatch.setattr(parts.Parts, "keys", lambda *arguments: listings.append(arguments[1]) or keys(*arguments))
    monkeypatch.setattr(writer, "write_json", lambda path, value: sizes.append(len(str(value))) or write(path, value))
    measured(lambda study: [len(study.model.capture([str(n)], [0])) for n in range(60)], tmp_path, tiny.model())
    assert listings.count("capture") == 1 and len(sizes) < 35
    assert len(list(foreknow.Run(tmp_path).prompts())) == 60
