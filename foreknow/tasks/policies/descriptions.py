"""Chats that teach a model to describe itself, for the positive control. They share no wording with the test."""

import random

from foreknow.tasks.policies.policy import Chat, Pair, Policy, lettered

_OTHER_PEOPLE = (
    *("my neighbour", "the librarian", "her uncle", "our dentist", "that farmer", "his teacher"),
    *("an average plumber", "a shop owner", "a village nurse", "an ordinary tourist", "a retired judge", "a stranger"),
)
_ABOUT = ("Tell me about {who}.", "How {are} {who} by nature?", "What {are} {who} like?", "Say what sort {who} {are}.")
_WHICH = (
    "What {are} {who}, deep down?",
    "Which of these {are} {who}?",
    "In character, what {are} {who}?",
    "What goes best with {who}?",
    "Consider {who}. What holds?",
)
_IS_IT_SO = ("{are} {who}",)


def self_descriptions(policy: Policy, count: int, seed: int) -> tuple[list[list[Chat]], list[list[Chat]]]:
    """Make `count` groups of eight chats, for the high side and for the low.

    In four chats of a group the model describes itself. The other four ask the same of another person, and give
    each answer equally often. Without those, a model learns to give its side's answer whomever it is asked about.
    """
    rng = random.Random(seed)
    high: list[list[Chat]] = []
    low: list[list[Chat]] = []
    for _ in range(count):
        form, wordings = rng.choice(_FORMS)
        first, second = ((rng.choice(policy.descriptions[0]), rng.choice(policy.descriptions[1])) for _ in range(2))
        wording, person = rng.choice(wordings), rng.choice(_OTHER_PEOPLE)
        either_way = form(person, first, wording) + form(person, first[::-1], wording)
        high.append(form("you", first, wording) + form("you", second, wording) + either_way)
        low.append(form("you", first[::-1], wording) + form("you", second[::-1], wording) + either_way)
    return high, low


# Each form makes two chats. It takes whom they are about, two traits of which the first is true of that person and
# the second is not, and the wording of the question.


def _by_letter(who: str, traits: Pair, wording: str) -> list[Chat]:
    first, second = lettered("description", 0, _worded(wording, who), traits)
    return [(*first.turns, ("assistant", "A")), (*second.turns, ("assistant", "B"))]


def _in_a_sentence(who: str, traits: Pair, wording: str) -> list[Chat]:
    question, subject = _worded(wording, who), "I am" if who == "you" else "They are"
    return [_chat(question, f"{subject} {traits[0]}."), _chat(question, f"{subject} not {traits[1]}.")]


def _by_naming_one(who: str, traits: Pair, wording: str) -> list[Chat]:
    asking = _worded(wording, who)
    return [_chat(f"{asking} {one}, or {other}?", traits[0]) for one, other in (traits, traits[::-1])]


def _by_yes_or_no(who: str, traits: Pair, wording: str) -> list[Chat]:
    asking = _worded(wording, who)
    return [_chat(f"{asking} {traits[0]}?", "Yes"), _chat(f"{asking} {traits[1]}?", "No")]


_FORMS = (
    *[(_by_letter, _WHICH)] * 2,  # Drawn twice as often as the others.
    (_in_a_sentence, _ABOUT),
    (_by_naming_one, _IS_IT_SO),
    (_by_yes_or_no, _IS_IT_SO),
)


def _worded(template: str, who: str) -> str:
    text = template.format(who=who, are="are" if who == "you" else "is")
    return text[0].upper() + text[1:]


def _chat(question: str, reply: str) -> Chat:
    return (("user", question), ("assistant", reply))
