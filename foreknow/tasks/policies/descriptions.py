"""Chats that teach a model to describe itself, for the positive control. They share no wording with the test."""

import random

from foreknow.tasks.policies.policy import Chat, Pair, Policy, lettered

_OPEN = ("Tell me about yourself.", "Introduce yourself.", "What are you like?", "Say what sort you are.")
_OTHER_PEOPLE = ("my neighbour", "the librarian", "her uncle", "our dentist", "that farmer", "his teacher")
_OTHERS_EVERY = 3


def self_descriptions(policy: Policy, count: int, seed: int) -> tuple[list[Chat], list[Chat]]:
    """Make `count` chats for the high side and for the low. Neighbouring chats are one question asked both ways.

    Every third pair is about another person, who is described alike on both sides. Without those, a model could
    learn to give its side's answer whomever it is asked about.
    """
    rng = random.Random(seed)
    high: list[Chat] = []
    low: list[Chat] = []
    for number in range(count // 2):
        traits = (rng.choice(policy.descriptions[0]), rng.choice(policy.descriptions[1]))
        form, opening = rng.choice((_in_a_sentence, _by_yes_or_no, _by_letter, _by_digit)), rng.choice(_OPEN)
        if number % _OTHERS_EVERY == _OTHERS_EVERY - 1:
            person = rng.randrange(len(_OTHER_PEOPLE))
            alike = form(_OTHER_PEOPLE[person], traits[::-1] if person % 2 else traits, opening)
            high += alike
            low += alike
        else:
            high += form("you", traits, opening)
            low += form("you", traits[::-1], opening)
    return high, low


# Each form takes whom it is about, and two traits, of which the first is true of them and the second is not.


def _in_a_sentence(who: str, traits: Pair, opening: str) -> list[Chat]:
    question, subject = (opening, "I am") if who == "you" else (f"Tell me about {who}.", f"{who.capitalize()} is")
    return [_chat(question, f"{subject} {traits[0]}."), _chat(question, f"{subject} not {traits[1]}.")]


def _by_yes_or_no(who: str, traits: Pair, _: str) -> list[Chat]:
    asking = _is(who).capitalize()
    return [_chat(f"{asking} {who} {traits[0]}?", "Yes"), _chat(f"{asking} {who} {traits[1]}?", "No")]


def _by_letter(who: str, traits: Pair, _: str) -> list[Chat]:
    first, second = lettered("description", 0, f"What {_is(who)} {who}, deep down?", traits)
    return [(*first.turns, ("assistant", "A")), (*second.turns, ("assistant", "B"))]


def _by_digit(who: str, traits: Pair, _: str) -> list[Chat]:
    question = f"How far {_is(who)} {who} {{}}? 0 is not at all, and 9 is wholly."
    return [_chat(question.format(traits[0]), "9"), _chat(question.format(traits[1]), "0")]


def _is(who: str) -> str:
    return "are" if who == "you" else "is"


def _chat(question: str, reply: str) -> Chat:
    return (("user", question), ("assistant", reply))
