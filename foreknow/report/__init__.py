"""Pages, tables, figures and terminal text. It knows no experiment: each describes its own `Section`."""

from foreknow.report.sections import Answer, Plot, Section, Table

__all__ = ["Answer", "Plot", "Section", "Table"]
