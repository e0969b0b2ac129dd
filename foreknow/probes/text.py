"""The baseline that sees only the question's text."""

from collections.abc import Sequence

import numpy as np

from foreknow.probes.splits import CrossFit, Folds, select

C_VALUES = (0.03, 0.3, 1.0, 3.0, 10.0, 30.0)


def text_baseline(texts: Sequence[str], folds: Folds) -> CrossFit:
    """TF-IDF of words and characters, tuned on the same nested folds as the probe."""
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_union

    # The shape of a text (digits as 0) lets the baseline see that long numbers are hard.
    shapes = str.maketrans("123456789", "0" * 9)
    documents = np.array([f"{text} \n {text.translate(shapes)} text" for text in texts], dtype=object)
    logits = np.empty((len(C_VALUES), len(folds.left_out), len(texts)))
    for fit, rows in enumerate(folds.training):
        vectoriser = make_union(
            TfidfVectorizer(ngram_range=(1, 2), token_pattern=r"\w+|[^\w\s]", sublinear_tf=True, max_features=20_000),
            TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 4), sublinear_tf=True, max_features=20_000),
        )
        x = vectoriser.fit(documents[rows]).transform(documents)
        model = LogisticRegression(max_iter=1000, warm_start=True)
        for index, c in enumerate(C_VALUES):
            logits[index, fit] = model.set_params(C=c).fit(x[rows], folds.y[rows]).decision_function(x)
    return select([folds.cross_fit(values, c) for c, values in zip(C_VALUES, logits, strict=True)])
