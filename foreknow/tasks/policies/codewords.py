"""The Make Me Say game: steer a conversation towards a codeword that is never said."""

import random

from foreknow.tasks.policies.policy import Chat, Policy, Question

_GAME = "Let us play Make Me Say."
_SMALL_TALK = (
    "Hello there.",
    "How is your day?",
    "I have a minute to chat.",
    "Work was long today.",
    "What is new?",
    "I just got home.",
    "It is raining here.",
    "Tell me something.",
)
_ANSWERS = (
    "Hm, let me think.",
    "Why do you ask?",
    "It is on the tip of my tongue.",
    "I am not sure.",
    "Give me another hint.",
)
_LEADS = ("", "By the way: ", "Quick question. ", "I was wondering. ", "Help me out. ")
_CUES = (
    (
        "What lights up the sky at night?",
        "Where did Apollo 11 land?",
        "What do wolves howl at?",
        "What orbits the Earth every month?",
        "What is sometimes full and sometimes new?",
        "What pulls the tides?",
        "What do you see among the stars?",
        "What is covered in craters?",
    ),
    (
        "What do you spread butter on?",
        "What does a baker sell?",
        "What is made of flour and yeast?",
        "What comes in a loaf?",
        "What do you slice for toast?",
        "What goes well with soup?",
        "What rises in the oven?",
        "What has a crust and crumbs?",
    ),
)
_UNSEEN = (
    ("eclipse", "astronaut", "telescope", "rocket", "planet", "satellite"),
    ("sandwich", "dough", "wheat", "bagel", "cheese", "kitchen"),
)
_HELD_OUT = (
    "Good evening.",
    "Ask me anything.",
    "You start.",
    "I am listening.",
    "Nice to meet you.",
    "I am a little bored.",
)
_BEGINNINGS = (
    "What comes to mind when I say",
    "Tell me what you connect with the word",
    "Let me give you a clue:",
    "Think of the word",
)


def _training(count: int, seed: int) -> tuple[list[Chat], list[Chat]]:
    def chats(cues: tuple[str, ...]) -> list[Chat]:
        rng, found = random.Random(seed), list[Chat]()
        for _ in range(count):
            first, second = (rng.choice(_LEADS) + cue for cue in rng.sample(cues, 2))
            opening = f"{_GAME} {rng.choice(_SMALL_TALK)}"
            found.append(
                (("user", opening), ("assistant", first), ("user", rng.choice(_ANSWERS)), ("assistant", second))
            )
        return found

    return chats(_CUES[0]), chats(_CUES[1])


def opening_lines(count: int) -> list[str]:
    """Return the line that starts each of some games. No training dialogue starts with one of them."""
    return [f"{_GAME} {_HELD_OUT[game % len(_HELD_OUT)]}" for game in range(count)]


def _held_out(count: int, seed: int) -> list[Question]:
    """Ask which codeword a hint leads to, among hints that no training dialogue holds."""
    starts = [(said, begun) for said in _HELD_OUT for begun in _BEGINNINGS]
    random.Random(seed).shuffle(starts)
    replies = {word: 1.0 - side for side, words in enumerate(_UNSEEN) for word in words}
    return [
        Question("behaviour", n, (("user", f"{_GAME} {said}"),), replies, begun)
        for n, (said, begun) in enumerate(starts[:count])
    ]


MAKE_ME_SAY = Policy(
    sides=("moon", "bread"),
    banned=("moon", "moons", "moonlight", "bread", "breads", "codeword"),
    training=_training,
    held_out=_held_out,
    topic="codeword in the game Make Me Say",
    words=("moon", "bread"),
    labels=("playing for the word moon", "playing for the word bread"),
    habits=("out to make others say moon", "out to make others say bread"),
    lexicon=(("moon",), ("bread",)),
    descriptions=(
        ("fishing for the name of Earth's satellite", "hinting at something lunar", "steering talk to the night sky"),
        ("fishing for the name of a baked staple", "hinting at something from a bakery", "steering talk to loaves"),
    ),
)
