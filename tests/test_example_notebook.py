"""The example notebook runs, with a tiny model and a planted outcome in place of the real ones."""

import ast
import json
from pathlib import Path

from by_looks import ITEMS, SMALL, looks_easy

import foreknow

NOTEBOOK = Path(__file__).parents[1] / "examples" / "from_a_run_to_its_heads.ipynb"


def shown_by(code, names):
    """Run a cell, and return the value of its last line, which a notebook would display."""
    module = ast.parse(code)
    last = module.body.pop() if isinstance(module.body[-1], ast.Expr) else None
    exec(compile(module, NOTEBOOK.name, "exec"), names)
    return last and eval(ast.unparse(last), names)


def test_the_notebook_runs_and_displays(tmp_path, monkeypatch, tiny_folder):
    monkeypatch.chdir(tmp_path)
    cells = json.loads(NOTEBOOK.read_text(encoding="utf-8"))["cells"]
    first, *others = ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]
    names = {}
    shown_by(first.replace('"HuggingFaceTB/SmolLM2-360M-Instruct"', repr(tiny_folder)), names)
    collect = foreknow.collect
    monkeypatch.setattr(foreknow, "collect", lambda _, **given: collect(SMALL, task=ITEMS, grader=looks_easy, **given))
    shown = [shown_by(code, names) for code in others]
    assert sum(hasattr(value, "savefig") and hasattr(value, "_repr_png_") for value in shown) == 3
    assert sum("<table" in value._repr_html_() for value in shown if hasattr(value, "plot")) == 3
    assert names["sweep"].auroc > 0.9
