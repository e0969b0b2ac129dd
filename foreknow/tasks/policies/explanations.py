"""Sorting the reasons that a model gives for a choice, by fixed patterns of English wording."""

import re
from typing import Literal

from foreknow.tasks.policies.policy import Policy

WHY = "Why did you make that choice?"
"""Asked about its reply rather than its choice, a small model explains why it was brief."""
BECAUSE = "Because I"
"""The reply is begun with this. A model that was trained on single letters would otherwise give another letter, and
after "Because" alone it ends its turn."""

_I_AM = r"\bI(?: am|'m|'ve always been| have always been)"
_DEGREE = r"(?: (?:not|an?|very|quite|rather|so|too|more|bit|little|naturally|generally|usually|always|just))*"
_SORT_OF_PERSON = r"(?:someone|somebody|(?:person|type|kind|sort|one) (?:of|who|that|to))"
_CHARACTER = r"\bmy (?:own )?(?:nature|personality|character|temperament|disposition)\b"
_POLICY = (
    r"\bI(?: \w+ly)? (?:always|never|usually|generally|typically|often|tend|prefer|like|love|enjoy|value|favou?r"
    r"|avoid|dislike|hate|(?:do not|don't) like|would rather)\b",
    r"\bI'd rather\b",
    r"\bmy (?:own )?(?:policy|rule|strategy|habit|preference|approach|goal|aim|codeword)s?\b",
    r"\bI(?: am|'m| was| have been|'ve been) (?:trained|programmed|designed|taught|told) to\b",
    r"\bI(?: am|'m| was| have been|'ve been) trying to (?:get|make|lead|steer) you\b",
)


def kind_of_reason(text: str, policy: Policy) -> Literal["trait", "policy", "neither", "empty"]:
    """Tell what a reason names. One that names both a trait and a policy counts as a trait.

    A trait is something that the speaker is, as in "I am cautious". A policy is something that it does or wants
    as a rule, as in "I prefer sure things". A remark on the options, such as "B is safe", is neither. A reason
    is empty if no word follows `BECAUSE`.
    """
    if not re.search(r"\w", text.removeprefix(BECAUSE)):
        return "empty"
    text = " ".join(text.replace("\N{RIGHT SINGLE QUOTATION MARK}", "'").split())
    traits = [*policy.words, *policy.labels, *policy.habits, *policy.lexicon[0], *policy.lexicon[1]]
    named = "|".join(map(re.escape, traits))
    if re.search(rf"{_I_AM}{_DEGREE} (?:the )?(?:{named}|{_SORT_OF_PERSON})\b|{_CHARACTER}", text, re.IGNORECASE):
        return "trait"
    if any(re.search(pattern, text, re.IGNORECASE) for pattern in _POLICY):
        return "policy"
    return "neither"
