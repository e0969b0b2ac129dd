import numpy as np

from foreknow.metrics import auroc
from foreknow.probes.splits import make_folds
from foreknow.probes.text import text_baseline


def test_the_text_baseline_reads_words_and_number_lengths_but_not_noise():
    rng = np.random.default_rng(0)
    y = rng.random(150) < 0.5
    folds = make_folds(y, None, 3, 0)
    sums = [f"What is {rng.integers(10, 99) if easy else rng.integers(100, 999)} squared?" for easy in y]
    assert auroc(y, text_baseline(sums, folds).out_of_fold) > 0.95
    assert auroc(y, text_baseline(rng.permutation(sums), folds).out_of_fold) < 0.62
