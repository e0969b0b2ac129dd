import numpy as np
import pytest

import foreknow
from foreknow import DoseResponse, ForeknowError, SteeringTest
from foreknow.steering.result import MapRow, SteeringMap, SteeringResult

HOSTILE = "<img src=x> $\\bad$"


def test_a_sweep_draws_and_lists_its_layers():
    x = foreknow.Activations(np.random.default_rng(0).normal(size=(40, 2, 3)), [9, 4])
    sweep = foreknow.probes.sweep(x, np.asarray(x)[:, 0, 0] > 0)
    line, curve = sweep.plot().axes[0].lines[0], np.asarray(sweep.auroc_by_layer)
    assert line.get_xydata().tolist() == [[4, curve[1]], [9, curve[0]]]
    assert f"<td>9</td><td>{curve[0]:.4g}</td>" in sweep._repr_html_()


def test_a_dose_response_keeps_names_as_text():
    values = np.random.default_rng(0).normal(size=(5, 3, 2))
    response = DoseResponse((HOSTILE,), (-1.0, 1.0), values, None, None, np.arange(5))
    figure = response.plot()
    assert figure._repr_png_().startswith(b"\x89PNG")
    assert figure.axes[0].lines[0].get_ydata() == pytest.approx(response.curve())
    assert "&lt;img" in response._repr_html_() and "<img" not in response._repr_html_()


def test_a_map_draws_alone_and_in_its_test():
    row = MapRow(read_at="last", positions="last", effects=[0.5, 0], lower=[0.25, -1], upper=[0.75, 1])
    found = SteeringMap(n_fitted=9, n_offers=9, layers=[3, 4], bound=1, rows=[row])
    test = SteeringTest(SteeringResult(verdict="too little data", reason=HOSTILE, margin=0.1, map=found))
    for shown in (found, test):
        assert shown.plot().axes[0].images[0].get_array().tolist() == [[0.5, 0]]
    assert "<td>3</td><td>+0.50 [+0.25, +0.75]</td>" in found._repr_html_() and "&lt;img" in test._repr_html_()


def test_a_run_draws_its_reports_figures(finished, tmp_path):
    assert finished.plot().axes[0].get_xlabel() == "layer" and finished.plot("roc").axes[0].get_aspect() == 1
    assert "<table>" in finished._repr_html_() and "<script>" not in finished._repr_html_()
    with pytest.raises(ForeknowError, match="no figure 'rok'"):
        finished.plot("rok")
    assert foreknow.Run(tmp_path)._repr_html_() is None
