"""The manual's code runs, and prints what the manual shows."""

import re
from pathlib import Path

import pytest

import foreknow

DOCS = Path(__file__).parents[1] / "docs"


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (DOCS / page).read_text(encoding="utf-8"), re.M | re.S)


@pytest.mark.real_model
def test_the_tutorial_prints_what_it_shows(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    exec("\n".join(blocks("tutorial.md", "python")), {})
    assert capsys.readouterr().out == "".join(blocks("tutorial.md", "text"))
    assert foreknow.Direction.load("mood.json").vector.shape == (576,)


def test_the_least_experiment_runs(tmp_path, cli, tiny_folder):
    (tmp_path / "verbosity.py").write_text(blocks("own-experiments.md", "python")[0])
    flags = ["--set", "most_tokens=2", "--limit", 3, "--model", tiny_folder, "--out", tmp_path / "out"]
    assert cli("run", tmp_path / "verbosity.py", *flags)[0] == 0
    assert foreknow.Run(tmp_path / "out").results()["verbosity"]["tokens"] == 2


def test_the_reference_lists_every_public_name():
    reference = (DOCS / "reference.md").read_text(encoding="utf-8")
    assert [name for name in foreknow.__all__ if not re.search(rf"`{name}[`(]", reference)] == []


def test_every_link_leads_to_a_file_and_a_heading():
    for page in [*DOCS.glob("*.md"), DOCS.parent / "README.md"]:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
            target = page.parent / path if path else page
            assert target.exists(), (page.name, path)
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.M)
                assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings], page
