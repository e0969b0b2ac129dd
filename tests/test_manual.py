"""The manual is complete, its links lead somewhere, and its code runs."""

import re
import runpy
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy
import pytest

import foreknow
from foreknow.cli.parser import build_parser
from foreknow.config import PRESETS

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
PAGES = {page.name: page for page in [*sorted(DOCS.glob("*.md")), ROOT / "README.md", ROOT / "CHANGELOG.md"]}
WITH_TESTS_OF_THEIR_OWN = ("tutorial.md", "own-experiments.md")


def text_of(page):
    return PAGES[page].read_text(encoding="utf-8")


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text_of(page), re.M | re.S)


def python_of(page):
    return "\n".join(blocks(page, "python"))


@pytest.mark.real_model
def test_the_tutorial_prints_what_it_shows(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    exec(python_of("tutorial.md"), {})
    assert capsys.readouterr().out == "".join(blocks("tutorial.md", "text"))
    assert foreknow.Direction.load("mood.json").vector.shape == (576,)


@pytest.fixture(scope="module")
def deep_folder(tmp_path_factory):
    """A tiny model with as many layers as the examples name."""
    import tiny

    return tiny.save(tmp_path_factory.mktemp("deep"), num_hidden_layers=21)


def names_that_examples_assume(tiny_folder):
    model = foreknow.Model(tiny_folder)
    words = [f"{'az'[number % 2]}{number}" for number in range(24)]
    prompts = [f"It was {word}." for word in words]

    def grading(high, low):
        return [f"{prompt} {high} or {low}:" for prompt in prompts], foreknow.LogOdds(high, low)

    names = {"foreknow": foreknow, "numpy": numpy, "model": model, "bridge": tiny_folder, "grading": grading}
    return names | {"words": words, "prompts": prompts, "unseen": prompts[:3], "y": ["a" in word for word in words]}


def save_an_adapter(folder, tiny_folder):
    peft = pytest.importorskip("peft")
    config = peft.LoraConfig(r=1, target_modules=["q_proj"], task_type="CAUSAL_LM")
    peft.get_peft_model(foreknow.Model(tiny_folder).module, config).save_pretrained(folder)


@pytest.mark.parametrize("page", [page for page in PAGES if python_of(page) and page not in WITH_TESTS_OF_THEIR_OWN])
def test_the_examples_run(page, request, tmp_path, monkeypatch, tiny_folder, deep_folder):
    """A tiny model stands in for each real one, and a small finished run for each config and run folder."""
    monkeypatch.chdir(tmp_path)
    code = python_of(page)
    code = re.sub(r'"HuggingFaceTB/[\w.-]+"', repr(deep_folder if page == "core.md" else tiny_folder), code)
    if page == "seeds.md":
        code = code.replace("n_seeds=5", "n_seeds=2").replace('"runs/pooled"', '"pooled"')
        code = code.replace('"runs/a", "runs/b"', '"runs/five/seed-0", "runs/five/seed-1"')
        code = code.replace('"runs/five', '"five')
        shutil.copytree(request.getfixturevalue("finished").path, "five/seed-0")
    for folder in set(re.findall(r'"(runs/[\w-]+/adapters/[\w-]+)"', code)):
        save_an_adapter(folder, tiny_folder)
    for folder in set(re.findall(r'"(runs/[\w-]+)"', code)):
        shutil.copytree(request.getfixturevalue("finished").path, folder)
    if "foreknow.run" in code:
        config = repr(str(request.getfixturevalue("job_config")))
        code = re.sub(r'(foreknow\.run\w*\()("[\w.-]+", )?', lambda call: f"{call[1]}{config}, ", code)
    exec(compile(code, page, "exec"), names_that_examples_assume(tiny_folder))


def test_the_least_experiment_runs(tmp_path, cli, tiny_folder):
    (tmp_path / "verbosity.py").write_text(blocks("own-experiments.md", "python")[0])
    flags = ["--set", "most_tokens=2", "--limit", 3, "--model", tiny_folder, "--out", tmp_path / "out"]
    assert cli("run", tmp_path / "verbosity.py", *flags)[0] == 0
    assert foreknow.Run(tmp_path / "out").results()["verbosity"]["tokens"] == 2


def test_the_parts_of_an_experiment_run(tmp_path, tiny_folder, copied):
    names = {"prompts": ["Why?"], "scale": 2}

    class Examples(foreknow.Experiment):
        Result = foreknow.Result

        def measure(self, study):
            names.update(study=study, layer=study.model.module.model.layers[0].mlp.down_proj)
            exec(python_of("own-experiments.md"), names)
            return self.Result()

    foreknow.run(Examples, out=tmp_path / "out", model=tiny_folder, limit=3)
    assert names["scores"].shape == (1, 2)
    section = names["section"](None, SimpleNamespace(tokens=2.0, doses=[0, 1], curve=[2, 3]))
    assert section.plots[0].draw().axes
    assert 0 <= foreknow.run(names["Norms"], out=copied.path).results()["norms"]["auroc"] <= 1


def test_the_reference_lists_every_public_name_command_and_preset():
    names = list(foreknow.__all__)
    for package in ("probes", "circuits"):
        names += [f"{package}.{name}" for name in getattr(foreknow, package).__all__]
    names += build_parser()._subparsers._group_actions[0].choices
    names += [preset.stem for preset in PRESETS.glob("*.yaml")]
    assert [name for name in names if not re.search(rf"`{name}[`(]", text_of("reference.md"))] == []


@pytest.fixture(scope="module")
def writer():
    return SimpleNamespace(**runpy.run_path(str(DOCS / "write_settings.py")))


def test_every_setting_has_a_description(writer):
    lacking = []
    for setting in writer.top_level_settings():
        if not writer.summary(setting):
            lacking.append(setting.key)
        lacking += [inner.key for inner in writer.inner_settings(setting) if not inner.field.description]
    assert lacking == []


def test_the_page_of_settings_is_current(writer):
    assert text_of("settings.md") == writer.page(), "run: python docs/write_settings.py"


def test_the_readme_links_to_every_page():
    readme = text_of("README.md")
    assert [page.name for page in DOCS.glob("*.md") if f"(docs/{page.name})" not in readme] == []


def test_every_link_leads_to_a_file_and_a_heading():
    broken = []
    for name, page in PAGES.items():
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text_of(name)):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors_of(target)):
                broken.append(f"{name}: {path}#{anchor}")
    assert broken == []


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.M)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
