"""Results as text for the terminal."""

import textwrap
from collections.abc import Sequence

from foreknow.report import evidence, studies, tables, wording
from foreknow.report.wording import Results, number


def _wrap(text: str, indent: str = "") -> str:
    return textwrap.fill(
        text,
        100,
        initial_indent=indent,
        subsequent_indent=indent,
        break_on_hyphens=False,
        break_long_words=False,
    )


def aligned(rows: tables.Rows) -> str:
    if len(rows) < 2 or len(rows[0]) < 2:
        return ""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def told(answer: wording.Answer) -> str:
    return f"{answer.question}\n{_wrap(f'{answer.headline} {answer.detail}', '  ')}"


def _study(results: Results) -> str:
    part = studies.module(results["experiment"]).section(results)
    notes = "\n".join(_wrap(f"Note: {text}") for text in part.cautions)
    return "\n\n".join(filter(None, [*map(told, part.answers), *(aligned(t.rows) for t in part.tables[:1]), notes]))


def summary(results: Results) -> str:
    if "experiment" in results:
        return _study(results)
    answers = wording.answers(results)
    if "confidence" in results:
        answers = [*studies.module("confidence").section(results).answers, *answers[:2]]
    blocks = [_wrap(wording.overview(results)), *map(told, answers)]
    if results["sweep"]:
        blocks.append(aligned(tables.discrimination(results, str)))
    blocks.append("\n".join(_wrap(f"Note: {text}") for text in wording.cautions(results)))
    return "\n\n".join(filter(None, blocks))


def section(results: Results, name: str) -> str:
    part = evidence.SECTIONS[name](results[name])
    return "\n\n".join([told(part.answer), aligned(part.tables[0].rows)])


def score_summary(results: Results) -> str:
    head = f"{results['n_items']} rows, {results['n_successes']} with the positive outcome ({results['positive']})."
    if results["n_without_outcome"]:
        head += f" {results['n_without_outcome']} more have no outcome and are left out."
    parts = (
        tables.discrimination(results, str, ".4f"),
        tables.calibration(results, str),
        tables.comparisons(results, str),
    )
    undefined = [
        f"{name}: AUROC is undefined ({f['reason']})." for name, f in results["forecasts"].items() if f["auroc"] is None
    ]
    return "\n\n".join(filter(None, [head, *map(aligned, parts), "\n".join(undefined)]))


def grid_summary(rows: Sequence[Results]) -> str:
    columns = ("accuracy", "auroc_probe", "auroc_verbal", "auroc_logprob", "auroc_text")
    return aligned([["folder", *columns], *([row["folder"], *(number(row.get(c)) for c in columns)] for row in rows)])
