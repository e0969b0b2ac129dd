"""One row for each token. Such a call is an ordinary request with one read for each token's position."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

from foreknow.activations.requests import Position, Query, Read, Tokens

_UNFINISHED = "\ufffd"
_MOST_BYTES = 4


def reads_by_length(
    queries: Sequence[Query], site: str, position: Position
) -> Iterator[tuple[list[int], tuple[Read, ...]]]:
    """Group the queries whose tokens at a position lie equally far from their end, and give a read for each token."""
    alike = defaultdict(list)
    for row, query in enumerate(queries):
        start, end = query.span(position)
        alike[start - len(query.tokens), end - len(query.tokens)].append(row)
    for (start, end), rows in alike.items():
        yield rows, tuple(Read(site, index) for index in range(start, end))


def token_texts(tokens: Tokens, decode: Callable[[Sequence[int]], str]) -> list[str]:
    """Give each token its text. A character that takes several tokens goes to the last of them."""
    texts: list[str] = []
    first = 0
    for end in range(1, len(tokens) + 1):
        text = decode(tokens[first:end])
        waits = text.endswith(_UNFINISHED) and end - first < _MOST_BYTES and end < len(tokens)
        texts.append("" if waits else text)
        first = first if waits else end
    return texts
