"""The concepts that are injected into a model, and the sentences that it reads meanwhile. None mentions a concept."""

CONCEPTS = (
    *("ocean", "music", "fire", "money", "winter", "anger", "horse", "coffee", "war", "forest", "love", "football"),
    *("medicine", "gold", "sleep", "thunder", "religion", "chocolate", "desert", "poetry", "spider", "law", "blood"),
    "computer",
)
SENTENCES = (
    "She put the folder on the shelf.",
    "The meeting starts at ten.",
    "He turned left at the corner.",
    "They painted the door last week.",
    "The list has seven entries.",
    "Someone left a coat on the chair.",
    "The lift stops on every floor.",
    "We moved the table a little.",
    "Her brother lives next door.",
    "The box was smaller than expected.",
    "A new sign hangs in the hall.",
    "He wrote the date at the top.",
)
