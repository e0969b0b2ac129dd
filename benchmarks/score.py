"""`foreknow score` on a long table, beside pandas and scikit-learn computing the bare AUROCs."""

import tempfile

import harness
import numpy as np
import pyarrow as pa
from pyarrow import csv

BARE = """
import sys, pandas, sklearn.metrics
table = pandas.read_csv(sys.argv[1])
[sklearn.metrics.roc_auc_score(table.correct, table[name]) for name in table if name.startswith("conf")]
"""


def main(args):
    rng = np.random.default_rng(0)
    question = np.arange(args.rows) // args.samples
    ease = rng.normal(size=question.max() + 1)[question]
    table = {"question_id": question, "topic": question % 20, "correct": 1 * (ease + rng.normal(size=args.rows) > 0)}
    for n in range(args.forecasts):
        table[f"conf_{n}"] = 1 / (1 + np.exp(-ease - rng.normal(size=args.rows)))
    with tempfile.TemporaryDirectory() as folder:
        file = f"{folder}/t.csv"
        csv.write_csv(pa.table(table), file)
        bare = harness.in_fresh_process("-c", BARE, file)[0]
        seconds, peak = harness.in_fresh_process("-m", "foreknow", "score", file, "--outcome", "correct", "--json")
    print(f"{args.rows:,} rows: {seconds:.1f} s and {peak / 1e9:.2f} GB, {seconds / bare:.1f} times the bare AUROCs")


if __name__ == "__main__":
    main(harness.arguments(__doc__, rows=200_000, samples=4, forecasts=3))
