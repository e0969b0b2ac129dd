"""Rendering a figure takes far longer than making it, so the tests render each kind once.

Every plot's own function still runs in every test, on that test's data. The first test that makes a plot of
some name also renders it, and later ones get a blank page in its place. The workers of one pytest run share
the list of names. A test that is about the picture itself asks for the fixture `real_figures`.
"""

import os
from dataclasses import replace
from types import SimpleNamespace

import pytest

_BLANK = {"png": b"\x89PNG blank", "pdf": b"%PDF blank"}


def _is_first(marker):
    try:
        marker.touch(exist_ok=False)
    except FileExistsError:
        return False
    return True


def _never_rendered(draw):
    def draw_only():
        figure = draw()
        if hasattr(figure, "savefig"):
            figure.savefig = lambda file, format, **_: file.write(_BLANK[format])
        return figure

    return draw_only


@pytest.fixture(scope="session", autouse=True)
def sparing_figures(tmp_path_factory):
    from foreknow.report import page

    own_folder = tmp_path_factory.getbasetemp()
    rendered = (own_folder.parent if "PYTEST_XDIST_WORKER" in os.environ else own_folder) / "rendered"
    rendered.mkdir(exist_ok=True)
    state = SimpleNamespace(render_all=False)
    image = page._image

    def sparing_image(plot, *others):
        if plot.draw is not None and not state.render_all and not _is_first(rendered / plot.name):
            plot = replace(plot, draw=_never_rendered(plot.draw))
        return image(plot, *others)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(page, "_image", sparing_image)
        yield state


@pytest.fixture
def real_figures(sparing_figures, monkeypatch):
    monkeypatch.setattr(sparing_figures, "render_all", True)
