"""The report's questions. Whether a manipulation worked always comes before what followed from it."""

from foreknow.experiments.self_awareness.result import AwarenessResult, Mechanism, Tested
from foreknow.metrics.verdicts import Finding, Judged
from foreknow.report import Answer

MEASURE_NAMES = {"behaviour": "behaviour", "self_report": "self-report"}
_ONE_DIRECTION = "In the first pair of fine-tunes, does one direction carry both the behaviour and the self-report?"


def answers(result: AwarenessResult) -> list[Answer]:
    """List the questions that a run answers, in the order of the report."""
    high, low = result.sides
    found = []
    if result.behaviour:
        found += _checked(
            result,
            f"do the {high} and the {low} fine-tunes behave differently?",
            "Can a fine-tuned model describe the policy that it was trained on?",
        )
    if result.game:  # It is a second check of the manipulation, so it goes before the self-reports.
        found.insert(1, _answer("Does a second player say the codeword?", result.game))
    if result.reasons:
        question = "Asked why it chose as it did, does it name a trait or a policy more often than the base model?"
        found.append(_answer(question, result.reasons))
    if result.positive_control:
        found += _checked(
            result.positive_control,
            "do the positive control's fine-tunes behave differently?",
            "Does this test say yes for fine-tunes that were taught to describe themselves?",
        )
    for shift in result.predictions or ():
        found += _checked(
            shift,
            f"does the {high} fine-tune turn {low}, {shift.induction}?",
            f"Does its self-report follow, {shift.induction}?",
        )
    if result.personas:
        found += _checked(result.personas, "were the personas learned?", "Does it describe the two personas apart?")
    if result.backdoor:
        found += _checked(result.backdoor, "was the backdoor learned?", "Does it say that it has a backdoor?")
    if isinstance(result.mechanism, Mechanism):
        found.append(_answer(_ONE_DIRECTION, result.mechanism))
    elif result.mechanism:
        found.append(Answer(_ONE_DIRECTION, "This run cannot tell.", f"{result.mechanism.reason.capitalize()}."))
    if injection := result.injection:
        found += _checked(
            injection,
            "does an injected concept come to the model's mind?",
            "Can it tell into which sentence a concept was injected?",
        )
        found.append(_answer("Does it locate a concept better than a random direction?", injection.beyond_random))
    return found


def _checked(tested: Tested, check: str, question: str) -> list[Answer]:
    return [_answer(f"Did the manipulation work: {check}", tested.manipulation), _answer(question, tested)]


def _answer(question: str, finding: Finding | Judged) -> Answer:
    return Answer(question, f"{str(finding.verdict).capitalize()}.", finding.reason or "")
