"""A report's table as LaTeX or Markdown, with every cell kept as text."""

import re

from foreknow.report.sections import Table

_LATEX = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
}
_FIGURE = re.compile(r"[-+<]?[\d.]+%?( \[.*\])?|n/a|")


def latex(table: Table) -> str:
    """Write a table as a `tabular` that needs the package booktabs."""
    alignment = "".join("r" if numeric else "l" for numeric in _numeric_columns(table))
    header, *body = (" & ".join(map(_latex_cell, row)) + r" \\" for row in table.rows)
    lines = [rf"\begin{{tabular}}{{{alignment}}}", r"\toprule", header, r"\midrule", *body, r"\bottomrule"]
    return "\n".join([*lines, r"\end{tabular}", ""])


def markdown(table: Table) -> str:
    """Write a table in GitHub's Markdown."""
    rule = ["---:" if numeric else "---" for numeric in _numeric_columns(table)]
    header, *body = ([_markdown_cell(cell) for cell in row] for row in table.rows)
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, rule, *body))


def _numeric_columns(table: Table) -> list[bool]:
    return [all(map(_FIGURE.fullmatch, column[1:])) for column in zip(*table.rows, strict=True)]


def _one_line(text: str) -> str:
    return " ".join(re.sub(r"[\x00-\x1f\x7f]", " ", text).split())


def _latex_cell(text: str) -> str:
    escaped = "".join(_LATEX.get(character, character) for character in _one_line(text))
    if _FIGURE.fullmatch(text):
        return escaped.replace("-", "$-$")
    # After a line break, LaTeX would take [ or * for an argument. It would also join -- into a dash.
    return re.sub(r"^(?=[\[*])|(?<=-)(?=-)", "{}", escaped)


def _markdown_cell(text: str) -> str:
    if re.fullmatch(r"[-+\d.% ]+(\[[-+\d.%, ]+\])?", text):
        return text
    return re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", _one_line(text))
