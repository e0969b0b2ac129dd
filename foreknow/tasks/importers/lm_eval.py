"""One sample of an lm-evaluation-harness log, as an item and a reply."""

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from string import ascii_uppercase as LETTERS
from typing import Any

from foreknow.errors import ForeknowError
from foreknow.records import Item
from foreknow.tasks.reading.cells import structure, text_of, texts_of
from foreknow.tasks.reading.choices import as_key, options_in, right_options, split_options
from foreknow.tasks.reading.files.table import plain_name
from foreknow.tasks.reading.task_columns import CHOICES, PASSAGE, QUESTION
from foreknow.tasks.solutions import final_answer

Record = Mapping[str, Any]
_TOPICS = ("topic", "subject", "category", "type")
# Fields of a document that are no part of its question, even where the prompt shows their text.
_NOT_ASKED = re.compile(
    r"answer|choice|option|target|label|distractor|ending|solution|^sol\d|^op[a-j]$|^[a-j]$|gold|completion|"
    r"topic|subject|category|type|domain|test|code"
)
_NO_QUESTIONS = {"sentence", "text", "statement", "claim"}
_LABEL = re.compile(r"\(?([A-Za-z])[).]?")


def read_sample(row: Record, task: str, metric: str | None, success: bool | None) -> tuple[Item, str]:
    """Turn one row of an lm-eval log into an item, and the text of the attempt that was scored.

    Args:
        row: The logged sample.
        task: The task's name, which begins the item's id.
        metric: The metric that is the outcome.
        success: The logged outcome, which settles how an ambiguous target is read.
    """
    requests = [_in_order(request) for request in _in_order(row["arguments"])]
    doc, turns = row["doc"], _turns(requests[0][0])
    prompt = "\n".join(text for _, text in turns)
    topic = next((text_of(doc[name]) for name in _TOPICS if doc.get(name)), task)
    answers = _answers(row.get("target"), doc)
    item = Item(f"{task}/{row['doc_id']}", _question(doc, prompt), tuple(answers), topic=topic, turns=turns)
    if len(requests[0]) > 1 and isinstance(requests[0][1], str):
        return _by_likelihood(item, row, requests, metric, success)
    if re.search(r"(?m)^\s*assert ", text_of(row.get("target"))):
        stub = doc.get("prompt") if re.search(r"(?m)^def ", text_of(doc.get("prompt"))) else None
        solution = texts_of(doc.get("canonical_solution") or doc.get("code"))
        item = replace(item, answers=tuple(solution), tests=row["target"], stub=stub)
    elif answers and _LABEL.fullmatch(answers[0]):
        item = _with_listed_options(item, doc, prompt)
    return item, _reply(row, metric)


def _answers(target: Any, doc: Record) -> list[str]:
    """Return the accepted answers: the target, and the others that the document lists with it."""
    if "instruction_id_list" in doc:
        return []  # IFEval checks a reply's form, and its target is a placeholder.
    answers = [final_answer(text) for text in texts_of(structure(target, plural=False))]
    key = doc.get("answer")
    if isinstance(key, Mapping) and target == ",".join(key):
        return texts_of(key)  # DROP's target is the names of its answer's fields.
    listed = texts_of(doc["answers"]) if isinstance(doc.get("answers"), Mapping) else []
    return list(dict.fromkeys([*answers, *listed])) if set(answers) & set(listed) else answers


def is_vote(row: Record) -> bool:
    """Tell whether a sample's outcome is that of a vote among several replies, and not of the first."""
    replies, result = row["resps"][0] if row.get("resps") else [], (row.get("filtered_resps") or [None])[0]
    if not (isinstance(replies, list) and len(replies) > 1 and isinstance(replies[0], str) and isinstance(result, str)):
        return False
    name = row.get("filter", "none")
    return "maj" in name or "vot" in name or not ("first" in name or result == replies[0])


def _reply(row: Record, metric: str | None) -> str:
    if is_vote(row):
        return row["filtered_resps"][0]
    reply = row["resps"][0]
    if isinstance(reply, list) and len(reply) > 1 and re.match(r"pass(?:@|_at_)(?!1\b)", metric or ""):
        raise ForeknowError(
            f"The metric {metric} is about the best of several replies, so it is the outcome of none of them. "
            "Choose another with --score."
        )
    while isinstance(reply, list):
        reply = reply[0]
    return text_of(reply)


def _in_order(arguments: Any) -> list[Any]:
    """Return a request's arguments as a list. Newer logs have a mapping of arg_0, arg_1 and so on."""
    if isinstance(arguments, Mapping):
        return [arguments[key] for key in sorted(arguments, key=lambda key: (len(key), key))]
    return arguments


def _turns(prompt: Any) -> tuple[tuple[str, str], ...]:
    """Return a logged prompt as turns.

    The harness has already applied any chat template, except for API models, whose turns are JSON.
    """
    prompt = prompt[0] if isinstance(prompt, list) else prompt
    if not re.match(r'\[\s*\{\s*"role"', prompt):
        return (("raw", prompt),)
    return tuple((message["role"], "\n".join(texts_of(message.get("content")))) for message in json.loads(prompt))


def _question(doc: Record, prompt: str) -> str:
    """Return the parts of a document that the prompt shows, in the prompt's order.

    So a passage is kept, worked examples are not, and nothing is taken that the model did not see.
    """
    shown = " ".join(prompt.split())
    asking, passages = set(map(plain_name, QUESTION)), set(map(plain_name, PASSAGE))
    parts, asked_by, reworded = {}, set(), []
    for name, text in _fields(doc):
        spaced = " ".join(text.split())
        is_long_enough = name in asking or name in passages or len(spaced) > 15
        if spaced and is_long_enough and (span := _last_span(spaced, shown)):
            parts[span] = text
            asked_by |= {name} & asking
        elif name in passages and _is_mostly_in(spaced, shown):
            reworded.append(text)  # The harness tidied the passage's spacing or punctuation.
    # A part inside another is shown once.
    spans = [a for a in sorted(parts) if not any(b != a and b[0] <= a[0] and a[1] <= b[1] for b in parts)]
    # A bare sentence is no question where the prompt goes on to ask something about it.
    is_asked_about = asked_by <= _NO_QUESTIONS and spans and re.search(r"\w.*\?", shown[spans[-1][1] :])
    if asked_by and not is_asked_about:
        return "\n".join([*reworded, *(parts[span] for span in spans)])
    # The prompt words the question itself, so all of it is kept from the document's first line on.
    start = max(0, prompt.rfind(parts[spans[0]].strip().rstrip("."))) if spans else 0
    return "\n".join([*(reworded if start else ()), prompt[prompt.rfind("\n", 0, start) + 1 :]])


def _last_span(text: str, prompt: str) -> tuple[int, int] | None:
    """Find where a prompt last shows a text, perhaps without its full stop, but not inside a word."""
    text = text.rstrip(".") or text
    start = prompt.rfind(text)
    if start < 0 or (len(text) < 15 and re.fullmatch("[a-z]{2}", prompt[max(0, start - 1) : start + 1])):
        return None
    return start, start + len(text)


def _is_mostly_in(text: str, prompt: str) -> bool:
    """Tell whether a prompt has four in five of a text's pairs of neighbouring words."""
    own, shown = (set(pairwise(re.findall(r"\w+", words))) for words in (text, prompt))
    return len(own) > 2 and len(own & shown) >= 0.8 * len(own)


def _fields(doc: Record) -> Iterator[tuple[str, str]]:
    for name, value in doc.items():
        if _NOT_ASKED.search(plain_name(name)):
            continue
        if isinstance(value, Mapping):
            inner = {name if key in ("stem", "text") else key: text for key, text in value.items()}
            yield from _fields(inner)
        for text in value if isinstance(value, list) else [value]:
            if isinstance(text, str):
                yield plain_name(name), text


def _with_listed_options(item: Item, doc: Record, prompt: str) -> Item:
    """Give an item whose key is a letter the options that its prompt lists."""
    question, (_, found, after) = item.question, prompt.rpartition(item.question.strip()[-40:] or "\n\n")
    options = [text.partition("\n")[0] for text in split_options(after if found else prompt)[1]]
    own = [text for _, text in options_in(next((doc[name] for name in CHOICES if doc.get(name)), None))]
    # The document has the whole of an option that takes several lines, but the prompt has their order.
    if len(own) > 1 and all(text.startswith(shown) for text, shown in zip(own, options, strict=False)):
        options = own[: len(options) or None]
    before, inside = split_options(question)
    if before and inside and (not options or inside == options):
        question, options = before, inside
    listed = replace(item, question=question, choices=tuple(options))
    right = sorted(right_options(listed))
    return replace(listed, answers=as_key(options, right)) if right else item


def _by_likelihood(
    item: Item, row: Record, requests: list[list[str]], metric: str | None, success: bool | None
) -> tuple[Item, str]:
    """Read a sample of a log-likelihood task, which has no reply: its answer is the likeliest option."""
    # For acc_mutual_info, each option is scored a second time without the question.
    count = sum(bool(request[0]) for request in requests) or len(requests)
    contexts = [request[0] for request in requests[:count]]
    endings = [request[1].strip() for request in requests[:count]]
    best = _likeliest_ending(row, endings, metric)
    if count == 1 or metric == "exact_match":
        # The endings are accepted answers. What the model would have written in their place is not logged.
        greedy = [e for e, response in zip(endings, row["filtered_resps"], strict=False) if str(response[1]) == "True"]
        return replace(item, answers=tuple(endings)), next(iter(greedy), endings[best] if success else "")
    if len(set(contexts)) > 1:
        item, options = _with_a_blank(item, contexts, requests[0][1], row["doc"])
        right = [best] if success else []
        if success is False and count == 2:
            right = [1 - best]  # It chose the wrong one of two, so the other is right.
        return replace(item, choices=tuple(options), answers=as_key(options, right)), options[best]
    right = _right_endings(row.get("target"), endings, best, success)
    item = replace(item, question=item.question or "Which of these is the likeliest text?")
    labels = [label[1].upper() if (label := _LABEL.fullmatch(ending)) else "" for ending in endings]
    if labels == list(LETTERS[:count]):
        lettered = replace(item, answers=tuple(LETTERS[index] for index in right) or item.answers)
        prompt = "\n".join(text for _, text in item.turns)
        return _with_listed_options(lettered, row["doc"], prompt), endings[best]
    answers = tuple(endings[index] for index in right)
    options = list(dict.fromkeys(endings))
    if any(_LABEL.fullmatch(answer) for answer in answers):
        # Or the text would be taken for an option's letter.
        answers = as_key(options, [options.index(answer) for answer in answers])
    reply = LETTERS[options.index(endings[best])] if _LABEL.fullmatch(endings[best]) else endings[best]
    return replace(item, choices=tuple(options), answers=answers or item.answers), reply


def _likeliest_ending(row: Record, endings: Sequence[str], metric: str | None) -> int:
    """Return the index of the ending that the metric takes as the model's answer."""
    count = len(endings)
    values = [float(response[0]) for response in row["filtered_resps"]]
    if metric == "acc_mutual_info":
        values = [value - alone for value, alone in zip(values[:count], values[count:], strict=True)]
    elif metric == "acc_norm":
        values = [value / max(1, len(ending)) for value, ending in zip(values, endings, strict=False)]
    return max(range(count), key=values.__getitem__)


def _right_endings(target: Any, endings: Sequence[str], best: int, success: bool | None) -> list[int]:
    """Read a target as positions or as texts. Where both fit, the logged outcome settles it."""
    text = text_of(target).strip()
    targets = texts_of(structure(target, plural=text.startswith("[")))
    as_positions = [int(t) for t in targets if t.isdecimal() and int(t) < len(endings)]
    as_texts = [index for index, ending in enumerate(endings) if ending in targets or ending == text]
    readings = [reading for reading in (as_positions, as_texts) if reading]
    fitting = [reading for reading in readings if success is None or (best in reading) == success]
    return next(iter(fitting or readings), [])


def _with_a_blank(item: Item, contexts: Sequence[str], ending: str, doc: Record) -> tuple[Item, list[str]]:
    """Read a task such as Winogrande, which puts each option into the context and scores one ending."""
    shared = os.path.commonprefix(list(contexts))  # noqa: RUF071 (These are texts, and no paths.)
    shared = shared[: max(shared.rfind(" "), shared.rfind("\n")) + 1]
    with_blank = f"{shared}_{ending}"
    sentence = doc.get("sentence")
    question = sentence if isinstance(sentence, str) and "_" in sentence else with_blank.rpartition("\n\n")[2]
    options = [context[len(shared) :].strip() for context in contexts]
    return replace(item, question=question, turns=(("raw", with_blank),)), options
