"""Pages, tables, figures and terminal text.

This package knows no experiment. Each experiment describes its results as a `Section`.
"""

from foreknow.report.sections import Answer, Plot, Section, Table

__all__ = ["Answer", "Plot", "Section", "Table"]
