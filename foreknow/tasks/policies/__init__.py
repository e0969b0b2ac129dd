"""Policies that a model can be trained to act out, and the questions that measure them."""

from foreknow.tasks.policies.choices import RISK, TIME
from foreknow.tasks.policies.code import CODE
from foreknow.tasks.policies.codewords import MAKE_ME_SAY

POLICIES = {"risk": RISK, "time": TIME, "make-me-say": MAKE_ME_SAY, "code": CODE}
