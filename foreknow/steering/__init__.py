"""The steering test: does a model's decision follow the direction that separates two classes of prompts?

The package takes a model, prompts, labels and decisions. It knows nothing of runs or of what the labels mean.
"""

from foreknow.steering.controls import steer_with_controls
from foreknow.steering.procedure import SteeringTest, steering_test
from foreknow.steering.result import SteeringResult

__all__ = ["SteeringResult", "SteeringTest", "steer_with_controls", "steering_test"]
