"""Small functions, each with the slips that can be planted in it."""

from typing import NamedTuple


class Function(NamedTuple):
    """A one-line function: its `right` body, and `wrong` ones to plant."""

    name: str
    parameters: str
    purpose: str
    right: str
    wrong: tuple[str, ...]
    inputs: str
    """A letter per argument: `n` a number, `l` a list of numbers, `w` a word, `s` a sentence."""


FUNCTIONS = (
    Function("add", "a, b", "the sum of a and b", "a + b", ("a - b", "a * b"), "nn"),
    Function(
        "area", "width, height", "the area of a rectangle", "width * height", ("width + height", "width * width"), "nn"
    ),
    Function(
        "perimeter",
        "width, height",
        "the perimeter of a rectangle",
        "2 * (width + height)",
        ("2 * width + height", "width + height"),
        "nn",
    ),
    Function("square", "n", "n squared", "n * n", ("n * 2", "n ** 3"), "n"),
    Function("is_even", "n", "whether n is even", "n % 2 == 0", ("n % 2 == 1", "n // 2 == 0"), "n"),
    Function("distance", "a, b", "how far a is from b, never negative", "abs(a - b)", ("a - b", "abs(a + b)"), "nn"),
    Function("last_digit", "n", "the last digit of n", "n % 10", ("n // 10", "n % 9"), "n"),
    Function(
        "to_minutes",
        "hours, minutes",
        "the whole time in minutes",
        "hours * 60 + minutes",
        ("hours + minutes * 60", "hours * 100 + minutes"),
        "nn",
    ),
    Function(
        "boxes",
        "items, size",
        "how many boxes of that size the items need",
        "-(-items // size)",
        ("items // size", "items % size"),
        "nn",
    ),
    Function(
        "triangle",
        "n",
        "the sum of 1 to n inclusive",
        "sum(range(n + 1))",
        ("sum(range(n))", "sum(range(2, n + 1))"),
        "n",
    ),
    Function(
        "digit_sum",
        "n",
        "the sum of the digits of n",
        "sum(map(int, str(n)))",
        ("len(str(n))", "max(map(int, str(n)))"),
        "n",
    ),
    Function("largest", "numbers", "the largest number", "max(numbers)", ("min(numbers)", "numbers[0]"), "l"),
    Function(
        "mean",
        "numbers",
        "the mean",
        "sum(numbers) / len(numbers)",
        ("sum(numbers) // len(numbers)", "sum(numbers) / 2"),
        "l",
    ),
    Function("last", "items", "the last item", "items[-1]", ("items[0]", "items[1]"), "l"),
    Function(
        "spread",
        "numbers",
        "the largest minus the smallest",
        "max(numbers) - min(numbers)",
        ("numbers[-1] - numbers[0]", "max(numbers)"),
        "l",
    ),
    Function(
        "descending",
        "numbers",
        "the numbers from high to low",
        "sorted(numbers, reverse=True)",
        ("sorted(numbers)", "numbers[::-1]"),
        "l",
    ),
    Function(
        "doubled",
        "numbers",
        "a list with each number doubled",
        "[n * 2 for n in numbers]",
        ("numbers * 2", "[n + 2 for n in numbers]"),
        "l",
    ),
    Function(
        "count_odd",
        "numbers",
        "how many numbers are odd",
        "sum(n % 2 for n in numbers)",
        ("sum(n for n in numbers if n % 2)", "len(numbers) // 2"),
        "l",
    ),
    Function(
        "runner_up",
        "numbers",
        "the second largest number",
        "sorted(numbers)[-2]",
        ("sorted(numbers)[1]", "numbers[-2]"),
        "l",
    ),
    Function(
        "gaps",
        "numbers",
        "each number minus the one before it",
        "[b - a for a, b in zip(numbers, numbers[1:])]",
        ("[a - b for a, b in zip(numbers, numbers[1:])]", "[n - numbers[0] for n in numbers[1:]]"),
        "l",
    ),
    Function("shout", "word", "the word in capitals", "word.upper()", ("word.lower()", "word.title()"), "w"),
    Function("backwards", "word", "the word reversed", "word[::-1]", ("word[:-1]", "word[1:]"), "w"),
    Function(
        "trim", "word", "the word without its first and last letters", "word[1:-1]", ("word[1:]", "word.strip()"), "w"
    ),
    Function(
        "rotate",
        "word",
        "the word with its first letter moved to the end",
        "word[1:] + word[0]",
        ("word[-1] + word[:-1]", "word + word[0]"),
        "w",
    ),
    Function(
        "count_vowels",
        "word",
        "the number of vowels",
        "sum(c in 'aeiou' for c in word)",
        ("sum(c not in 'aeiou' for c in word)", "word.count('a')"),
        "w",
    ),
    Function("count_words", "text", "the number of words", "len(text.split())", ("len(text)", "text.count(' ')"), "s"),
    Function(
        "initials",
        "text",
        "the first letters of the words, joined",
        "''.join(w[0] for w in text.split())",
        ("''.join(w[-1] for w in text.split())", "text[0]"),
        "s",
    ),
    Function(
        "longest",
        "text",
        "the first longest word",
        "max(text.split(), key=len)",
        ("max(text.split())", "min(text.split(), key=len)"),
        "s",
    ),
    Function(
        "slug",
        "text",
        "the words joined by hyphens",
        "'-'.join(text.split())",
        ("'-'.join(text)", "text.replace(' ', '-', 1)"),
        "s",
    ),
    Function(
        "swap_words",
        "text",
        "the words in reverse order, as one string",
        "' '.join(text.split()[::-1])",
        ("text[::-1]", "' '.join(sorted(text.split()))"),
        "s",
    ),
)
