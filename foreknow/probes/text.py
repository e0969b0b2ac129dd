"""The baseline that sees only the question's text."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Float

from foreknow.probes.solver import fitted_logits
from foreknow.probes.splits import CrossFit, Folds, select

C_VALUES = (0.03, 0.3, 1.0, 3.0, 10.0, 30.0)
MOST_DENSE = 1500
"""Up to this many texts, fitting all folds at once on dense features beats a loop on sparse ones."""

Logits = Float[np.ndarray, "strengths fits items"]


def text_baseline(texts: Sequence[str], folds: Folds) -> CrossFit:
    """Fit a logistic regression on TF-IDF of words and characters, on the probe's nested folds.

    The vocabulary and its weights come from all the texts, and use no outcomes.
    """
    features = tf_idf(texts)
    fit = _fit_together if len(texts) <= MOST_DENSE else _fit_in_turn
    logits = fit(features, folds)
    return select([folds.cross_fit(values, c) for c, values in zip(C_VALUES, logits, strict=True)])


def tf_idf(texts: Sequence[str]) -> Any:
    """Return the texts' words and characters as a sparse matrix."""
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.pipeline import make_union

    # The shape of a text (digits as 0) lets the baseline see that long numbers are hard.
    shapes = str.maketrans("123456789", "0" * 9)
    documents = [f"{text} \n {text.translate(shapes)} text" for text in texts]
    shared = {"sublinear_tf": True, "max_features": 20_000}
    words = TfidfVectorizer(ngram_range=(1, 2), token_pattern=r"\w+|[^\w\s]", **shared)
    characters = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 4), **shared)
    return make_union(words, characters).fit_transform(documents)


def as_dense(features: Any) -> np.ndarray:
    """Replace the vocabulary by one column per text, with the same inner products. An L2 penalty sees no more."""
    values, vectors = np.linalg.eigh((features @ features.T).toarray())
    return vectors * np.sqrt(values.clip(min=0))


def _fit_together(features: Any, folds: Folds) -> Logits:
    return fitted_logits(as_dense(features), folds.y, folds.training, C_VALUES, [None], "cpu")[0]


def _fit_in_turn(features: Any, folds: Folds) -> Logits:
    from sklearn.linear_model import LogisticRegression

    training = folds.training
    logits = np.empty((len(C_VALUES), *training.shape), np.float32)
    for fit, rows in enumerate(training):
        model = LogisticRegression(max_iter=1000, warm_start=True)
        for strength, c in enumerate(C_VALUES):
            model.set_params(C=c).fit(features[rows], folds.y[rows])
            logits[strength, fit] = model.decision_function(features)
    return logits
