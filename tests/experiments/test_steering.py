import numpy as np
import pytest

from foreknow import Direction
from foreknow.forecasts.grading import graded_attempts
from foreknow.probes.held_out import hold_out
from foreknow.runner.choosing import choose


def test_steering_uses_held_out_items_and_doses_in_standard_deviations(finished, job_config):
    _, settings = choose(job_config, {})
    held = hold_out(graded_attempts(finished), settings, None)
    training = {item.id for item, used in zip(finished.items(), held.training, strict=True) if used}
    assert len(training) == 40 and not training & {item.id for item in held.items}
    direction = Direction.load(finished.path)
    assert direction.layer == finished.results()["sweep"]["best_layer"] == finished.results()["steering"]["layer"]
    projections = finished.residuals()[:, direction.layer] @ direction.vector
    assert direction.offset(2) @ direction.vector == pytest.approx(2 * projections[held.training].std(ddof=1), rel=1e-4)
    y = np.array([attempt.success for attempt in finished.attempts()])
    assert projections[y].mean() > projections[~y].mean()
    unsteered = {row["item_id"]: row["logit"] for row in finished.records("contract")}
    for row in finished.results()["steering"]["doses"]:
        same = row["accept_logit"] == pytest.approx(np.mean([unsteered[item.id] for item in held.items]), abs=1e-5)
        assert same == (row["dose"] == 0)
