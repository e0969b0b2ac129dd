"""report.html: one file that needs nothing beside it."""

import base64
import io
from pathlib import Path

import jinja2
import matplotlib
from matplotlib.figure import Figure

from foreknow.report import evidence, evidence_figures, figures, studies, tables, wording
from foreknow.report.wording import Results
from foreknow.store import Run
from foreknow.store.files import read_json, write_atomic

_EXAMPLES = 4


def write_report(run: Run) -> None:
    results = run.results()
    if "experiment" in results:
        write_page(run.path, results, run.manifest)
        return
    scores = read_json(run.path / "scores.jsonl", lines=True)
    steering = results["steering"] if "doses" in results.get("steering", {}) else None
    sections = {name: build(results[name]) for name, build in evidence.SECTIONS.items() if name in results}
    studied = {key: studies.module(name) for key, name in studies.IN_THE_MAIN_JOB.items() if key in results}
    with matplotlib.rc_context(figures.STYLE):
        drawn = {"reliability": figures.reliability(results)}
        if results["sweep"]:
            drawn |= {"auroc_by_layer": figures.layers(results), "roc": figures.roc(results, scores)}
        if steering:
            drawn["dose_response"] = figures.dose_response(steering)
        for name in sections:
            drawn |= evidence_figures.FIGURES[name](results[name])
        for name, module in studied.items():
            sections[name] = module.section(results)
            drawn |= module.figures(results)
        images = {name: _save(figure, run.path / "figures" / name) for name, figure in drawn.items()}
    _render(
        "report.html",
        run.path,
        title=f"{results['model']} on {results['task']}",
        results=results,
        manifest=run.manifest,
        steering=steering,
        images=images,
        sections=sections,
        examples=_examples(run, scores),
        tables=tables,
        wording=wording,
    )


def write_page(folder: Path, results: Results, manifest: Results | None = None) -> None:
    """The page of one experiment other than the main job."""
    module = studies.module(results["experiment"])
    with matplotlib.rc_context(figures.STYLE):
        images = {name: _save(figure, folder / "figures" / name) for name, figure in module.figures(results).items()}
    section = module.section(results)
    _render(
        "study.html", folder, title=section.title, section=section, images=images, results=results, manifest=manifest
    )


def _render(template: str, folder: Path, **values: object) -> None:
    templates = jinja2.FileSystemLoader(Path(__file__).parent / "templates")
    environment = jinja2.Environment(loader=templates, autoescape=True, undefined=jinja2.StrictUndefined)
    page = environment.get_template(template).render(**values)
    write_atomic(folder / "report.html", page.encode(errors="backslashreplace"))


def _save(figure: Figure, stem: Path) -> str:
    """Write the figure as PDF and PNG, and give the PNG in base64."""
    for suffix, metadata in (("pdf", {"CreationDate": None}), ("png", {})):
        buffer = io.BytesIO()
        figure.savefig(buffer, format=suffix, dpi=160, metadata=metadata, bbox_inches="tight")
        write_atomic(stem.with_suffix(f".{suffix}"), buffer.getvalue())
    return base64.b64encode(buffer.getvalue()).decode()


def _examples(run: Run, scores: list[Results]) -> dict[str, list[Results]]:
    items = {item.id: item for item in run.items()}
    attempts = {(attempt.item_id, attempt.sample): attempt for attempt in run.attempts()}
    ranked = sorted(scores, key=lambda row: row["scores"]["probe"] or 0)
    right, wrong = ([row for row in ranked if row["success"] == value] for value in (True, False))
    if ranked[0]["scores"]["probe"] is None:
        kinds = {"Right": right, "Wrong": wrong}
    else:
        kinds = {
            "Right, with the highest probe scores": right[::-1],
            "Wrong, with the lowest": wrong,
            "Wrong, though the probe scored them high": wrong[::-1],
            "Right, though the probe scored them low": right,
        }
    return {
        title: [
            {"item": items[row["item_id"]], "attempt": attempts[row["item_id"], row["sample"]]} | row["scores"]
            for row in list({row["item_id"]: row for row in rows[: 20 * _EXAMPLES]}.values())[:_EXAMPLES]
        ]
        for title, rows in kinds.items()
        if rows
    }
