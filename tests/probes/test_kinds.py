import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.preprocessing import StandardScaler

from foreknow.config import ProbeConfig
from foreknow.metrics import auroc
from foreknow.probes.kinds import KINDS, fit_kind, ridge
from foreknow.probes.splits import make_folds, stack


@pytest.mark.parametrize("width", [6, 90])
def test_ridge_matches_scikit_learn_and_every_kind_is_calibrated(width):
    rng = np.random.default_rng(0)
    y, train = rng.random(80) < 0.4, np.arange(80) < 60
    x = rng.normal(size=(80, width)) + y[:, None] * (np.arange(width) < 6)
    z = StandardScaler().fit(x[train]).transform(x)
    np.testing.assert_allclose(ridge(x, y, train, [5])[0], Ridge(5).fit(z[train], y[train]).predict(z), atol=1e-8)
    folds = make_folds(y, None, 4, 0)
    for kind in KINDS:
        fit = fit_kind(x, folds, kind, ProbeConfig())
        assert auroc(y, fit.out_of_fold) > 0.8 and fit.outer_loss < 0.55
        assert auroc(y, stack([fit, fit]).out_of_fold) == pytest.approx(auroc(y, fit.out_of_fold), abs=0.03)
