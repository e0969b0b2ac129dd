"""report.html: one file that needs nothing beside it."""

import base64
import io
from collections.abc import Sequence
from pathlib import Path

import jinja2
import matplotlib
from matplotlib.figure import Figure

from foreknow.errors import ForeknowError
from foreknow.files import write_atomic
from foreknow.report.figures import STYLE
from foreknow.report.sections import Plot, Section, cautions


def write_page(folder: Path, sections: Sequence[Section], overview: str, footer: str) -> None:
    """Write the page and its figures. It takes its title from the first section."""
    with matplotlib.rc_context(STYLE):
        images = {plot.name: _image(plot, folder / "figures") for section in sections for plot in section.plots}
    templates = jinja2.FileSystemLoader(Path(__file__).parent / "templates")
    environment = jinja2.Environment(loader=templates, autoescape=True, undefined=jinja2.StrictUndefined)
    page = environment.get_template("page.html").render(
        title=sections[0].title,
        overview=sections[0].overview or overview,
        sections=sections,
        cautions=cautions(sections),
        images={name: base64.b64encode(image).decode() for name, image in images.items() if image},
        mentions_auroc=any("AUROC" in str(section.to_json()) for section in sections),
        footer=footer,
    )
    write_atomic(folder / "report.html", page.encode(errors="backslashreplace"))


def _image(plot: Plot, folder: Path) -> bytes | None:
    """Write the figure as PDF and PNG, and give the PNG. A plot that cannot be drawn again keeps the one it has."""
    if plot.draw is None:
        file = folder / f"{plot.name}.png"
        return file.read_bytes() if file.is_file() else None
    figure = plot.draw()
    if not isinstance(figure, Figure):
        raise ForeknowError(
            f"The plot {plot.name!r} gave {figure!r:.60}. Its function must return a matplotlib Figure."
        )
    for suffix, metadata in (("pdf", {"CreationDate": None}), ("png", {})):
        buffer = io.BytesIO()
        figure.savefig(buffer, format=suffix, dpi=160, metadata=metadata, bbox_inches="tight")
        write_atomic(folder / f"{plot.name}.{suffix}", buffer.getvalue())
    return buffer.getvalue()
