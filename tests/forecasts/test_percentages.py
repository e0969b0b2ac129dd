import pytest

from foreknow.forecasts.stated_confidence import read_confidence


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("80%", 0.8),
        ("About 7.5 percent.", 0.075),
        ("0 %", 0),
        ("100%", 1),
        ("60-70%", 0.65),
        *[(t, None) for t in ("42", "Paris", "", "120%", "10% or 90%")],
    ],
)
def test_only_a_clear_percentage_is_a_stated_confidence(text, value):
    assert read_confidence(text) == value
