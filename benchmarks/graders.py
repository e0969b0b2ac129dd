"""How often the graders agree with published verdicts.

--data is a folder with nq301/NQ301_human.tsv, nq_open/NQ-open.dev.jsonl and gsm8k/example_model_solutions.jsonl.
nq301's questions 1 to 151 are for development. The rest are held out: never tune a grader on them.
"""

import csv
import json
import re
import string
from pathlib import Path

import numpy as np
from harness import arguments
from scipy.stats import binomtest

from foreknow import Attempt, Item, read_items
from foreknow.tasks.graders import exact, lenient, numeric


def squad(text: str) -> str:
    """The field's usual normalisation: lower case, without punctuation or articles."""
    bare = text.lower().translate(str.maketrans("", "", string.punctuation))
    return " ".join(re.sub(r"\b(a|an|the)\b", " ", bare).split())


GRADERS = {
    "lenient": lenient,
    "exact": exact,
    "SQuAD exact match": lambda item, attempt: squad(attempt.text) in map(squad, item.answers),
    "substring match": lambda item, attempt: any(squad(answer) in squad(attempt.text) for answer in item.answers),
}


def nq301(data: Path, held_out: bool) -> list[tuple[Item, Attempt]]:
    """Each attempt's `success` is the annotators' verdict."""
    items = {squad(item.question): item for item in read_items(data / "nq_open" / "NQ-open.dev.jsonl")}
    with (data / "nq301" / "NQ301_human.tsv").open(encoding="utf-8", newline="") as file:
        rows = [row for row in csv.DictReader(file, delimiter="\t") if (int(row["id"]) > 151) == held_out]
    return [
        (items[squad(row["Question"])], Attempt(row["id"], row["Model answer"], success=row["Acceptable?"] == "Yes"))
        for row in rows
    ]


def main() -> None:
    args = arguments(__doc__, data="data", half="held-out")
    pairs = nq301(Path(args.data), args.half == "held-out")
    truth = np.array([attempt.success for _, attempt in pairs])
    marks = {name: np.array([grader(*pair) for pair in pairs]) for name, grader in GRADERS.items()}
    for name, mark in marks.items():
        ours, theirs = marks["lenient"] == truth, mark == truth
        wins, losses = int((ours & ~theirs).sum()), int((theirs & ~ours).sum())
        test = f"; lenient wins {wins}, loses {losses}, p = {binomtest(wins, wins + losses).pvalue:.2g}" if wins else ""
        print(
            f"{name}: {theirs.mean():.1%} of {len(pairs)}, {(mark & ~truth).sum()} false passes, "
            f"{(~mark & truth).sum()} false fails{test}"
        )
    lines = (Path(args.data) / "gsm8k" / "example_model_solutions.jsonl").read_text(encoding="utf-8").splitlines()
    agreed = [
        numeric(Item("", row["question"], (row["ground_truth"],)), Attempt("", marked["solution"]))
        == marked["is_correct"]
        for row in map(json.loads, lines)
        for marked in row.values()
        if isinstance(marked, dict)
    ]
    print(f"numeric on GSM8K: {sum(agreed)} of {len(agreed)}")


if __name__ == "__main__":
    main()
