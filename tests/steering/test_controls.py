import numpy as np

from foreknow import Direction
from foreknow.steering.controls import ranked_effect, steer_with_controls


def test_every_direction_gets_every_dose_and_a_dose_of_zero_is_measured_once():
    direction, seen = Direction.from_array(np.eye(50)[0], 0, spread=2), []

    def first_feature(pushes):
        seen.extend(pushes)
        added = [np.ones(3) * own.dose * own.direction.offset(1)[0] for _, own in pushes]
        return 7 + np.column_stack(added)

    values = steer_with_controls(direction, [-1, 0, np.array([1, 2, 3])], first_feature, controls=19, seed=0)
    assert values.shape == (3, 20, 3) and len(seen) == 1 + 20 * 2 and (values[:, :, 1] == 7).all()
    assert values[:, 0].tolist() == [[5, 7, 9], [5, 7, 11], [5, 7, 13]]
    assert all(np.isclose(np.linalg.norm(own.direction.offset(1)), 2) for _, own in seen)
    assert ranked_effect(values[..., 0] - 7).exceeds_controls
