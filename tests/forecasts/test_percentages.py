# ruff: noqa: RUF001
import re

import pytest

from foreknow.forecasts.percentages import PERCENTAGE
from foreknow.forecasts.stated_confidence import read_confidence

STATED = {
    0.85: [
        *("85%", "85 percent", "85 per cent", "85,0 %", "**85**%", r"$85\%$", r"\boxed{85\%}", "８５％", "~85%"),
        *(
            "eighty-five percent",
            "85 Prozent",
            "85 out of 100",
            "Confidence: 0.85",
            "我有85%的把握",
            "Confidence - 85%",
        ),
        *("80-90%", "80% - 90%", "80% to 90%.", "between 80 and 90 percent", "80~90%", "85 +/- 5%", "85% ± 5%"),
        *(
            "I am not sure, maybe 85%",
            "Not 100%, more like 85%",
            "85%. Yes, 85%.",
            "85% - I am fairly sure",
            "85%, and",
        ),
    ],
    0.075: ["About 7.5 percent.", "7,5%"],
    0: ["0 %"],
    1: ["100%"],
    None: [
        *("42", "0.5", "Paris", "", "120%", "-5%", "1,000%", "10% or 90%", "10 or 90%", "90-80%", "80% to", "80%-9"),
        *("I am not 100% sure", "I can't be 100% certain", "I wouldn't say 90%", "less than 50%", ">90%", "90%+"),
        *("at least 80%", "80% or more", "a 10% chance that I am wrong"),
    ],
}


@pytest.mark.parametrize("value", STATED)
def test_only_one_clear_figure_is_a_stated_confidence(value):
    assert {text: read_confidence(text) for text in STATED[value]} == dict.fromkeys(STATED[value], value)


@pytest.mark.parametrize(
    ("reply", "kept"),
    [("80%. I know it", "80%"), ("80% sure", "80%"), ("80%\nNext", "80%"), ("80% to 90%. So", "80% to 90%")],
)
def test_a_reply_stops_after_its_whole_figure(reply, kept):
    stops = (re.match(PERCENTAGE.stop[0], reply[:end]) for end in range(len(reply) + 1))
    assert next(filter(None, stops))[1] == kept
