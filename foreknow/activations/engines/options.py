"""Scoring the replies on offer, such as the values of a scale, from a prefix tree of their tokens."""

from collections.abc import Sequence

import torch
from jaxtyping import Float

from foreknow.activations.engines.backends import Taps
from foreknow.activations.engines.decoding import LogProbs
from foreknow.activations.engines.editing import edit_taps, reply_masks
from foreknow.activations.engines.sessions import Session, pad
from foreknow.activations.engines.shared_prefix import SharedPrefixSession
from foreknow.activations.requests import Edits, Query, Reply, Tokens

_MOST_NODES = 512
"""The most tokens in a pass over several options. Each has logits for the whole vocabulary."""

Tree = list[Tokens]
"""The distinct beginnings of one row's options, in sorted order, so that each comes after its parent."""
NodeLogProbs = Float[torch.Tensor, "rows nodes vocabulary"]


def score_options(
    session: Session, queries: Sequence[Query], replies: list[Reply], first: LogProbs, edits: Sequence[Edits]
) -> None:
    """Give each reply the log-probability of each of its query's options.

    Args:
        session: It holds the prompts, and is left as it was.
        queries, replies: One of each for every row of the session.
        first: The log-probabilities of the token that follows each prompt.
        edits: The interventions that also reach a reply's tokens.
    """
    taps = edit_taps(edits, reply_masks(first.device))
    for some in _passes(queries, can_branch=isinstance(session, SharedPrefixSession)):
        options = [query.options[some] for query in queries]
        trees = [_tree(own) for own in options]
        firsts, _ = pad([tuple(option[0] for option in own) for own in options], first.device, left=False)
        totals = first.gather(1, firsts)
        if any(trees):
            totals += _later_tokens(options, trees, _after_each_node(session, trees, taps))
        for reply, own, values in zip(replies, options, totals.tolist(), strict=True):
            reply.option_logprobs += values[: len(own)]


def _tree(options: Sequence[Tokens]) -> Tree:
    """List what the model must read to score some options: all their beginnings, short of the last token."""
    return sorted({option[:end] for option in options for end in range(1, len(option))})


def _passes(queries: Sequence[Query], can_branch: bool) -> list[slice]:
    """Divide the options into runs of neighbours that one pass can score."""

    def fits(options: Sequence[Tokens]) -> bool:
        nodes, longest = len(_tree(options)), max(map(len, options), default=1)
        is_one_chain = nodes == longest - 1
        return is_one_chain or (can_branch and nodes * len(queries) <= _MOST_NODES)

    on_offer = {query.options for query in queries}
    passes: list[slice] = []
    for index in range(max(map(len, on_offer))):
        adds_nodes = any(len(options[index]) > 1 for options in on_offer if index < len(options))
        if passes and (not adds_nodes or all(fits(options[passes[-1].start : index + 1]) for options in on_offer)):
            passes[-1] = slice(passes[-1].start, index + 1)
        else:
            passes.append(slice(index, index + 1))
    return passes


def _after_each_node(session: Session, trees: Sequence[Tree], taps: Taps) -> NodeLogProbs:
    """Read each row's tree in one pass. Return the log-probabilities of the token that follows each node."""
    device, branch = session.network.device, session.fork()
    tokens, mask = pad([tuple(node[-1] for node in tree) for tree in trees], device, left=False)
    size = tokens.shape[1]
    if any(len(tree) > max(map(len, tree), default=0) for tree in trees):
        assert isinstance(branch, SharedPrefixSession)
        branch.lineage = torch.stack([_lineage(tree, size) for tree in trees]).to(device)
    logits = branch.extend(tokens, mask, taps, logits=size)
    return logits.sub_(logits.logsumexp(-1, keepdim=True))


def _lineage(tree: Tree, size: int) -> torch.Tensor:
    """Mark, for each node, itself and its ancestors. Padding, up to `size` nodes, has only itself."""
    marks = torch.eye(size, dtype=torch.bool)
    place = {node: index for index, node in enumerate(tree)}
    for index, node in enumerate(tree):
        if len(node) > 1:
            marks[index] |= marks[place[node[:-1]]]
    return marks


def _later_tokens(
    options: Sequence[Sequence[Tokens]], trees: Sequence[Tree], logprobs: NodeLogProbs
) -> Float[torch.Tensor, "rows options"]:
    """Add up the log-probabilities of each option's tokens after its first."""
    steps = []
    for row, (own, tree) in enumerate(zip(options, trees, strict=True)):
        place = {node: index for index, node in enumerate(tree)}
        for column, option in enumerate(own):
            steps += [(row, column, end, place[option[:end]], option[end]) for end in range(1, len(option))]
    rows, columns, ends, nodes, tokens = torch.tensor(steps, device=logprobs.device).T
    by_token = logprobs.new_zeros(len(options), max(map(len, options)), logprobs.shape[1] + 1)
    by_token[rows, columns, ends] = logprobs[rows, nodes, tokens]
    return by_token.sum(2)
