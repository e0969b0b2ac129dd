"""The nested sweep, beside a scikit-learn loop and probekit's solver making the same fits and choices."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import torch
from harness import arguments, best_setting, race
from joblib import Parallel, delayed
from probekit.fitters.batch.logistic import fit_logistic_batch
from sklearn.linear_model import LogisticRegression
from synthetic import activations

from foreknow.config import ProbeConfig
from foreknow.metrics import auroc
from foreknow.probes import sweep
from foreknow.probes.splits import Folds, make_folds, select

GRID = ProbeConfig()


def scaled(x: np.ndarray, train: np.ndarray) -> Iterator[np.ndarray]:
    centred, variance = x - x[train].mean(0), x[train].var(0)
    yield centred / np.sqrt(variance)
    yield centred / np.sqrt(variance.mean(-1, keepdims=True))


def choose(logits: np.ndarray, folds: Folds) -> np.ndarray:
    """From (layers, candidates, fits, items) to the AUROC of the whole selection, and of each layer."""
    by_layer = [select([folds.cross_fit(fits, None) for fits in layer]) for layer in logits]
    return np.array([auroc(folds.y, fit.out_of_fold) for fit in (select(by_layer), *by_layer)])


def with_foreknow(x: np.ndarray, folds: Folds, device: str) -> np.ndarray:
    result = sweep(x, folds.y, device=device)
    return np.r_[result.auroc, result.auroc_by_layer]


def _path(x: np.ndarray, y: np.ndarray, train: np.ndarray) -> list[np.ndarray]:
    logits = []
    for z in scaled(x, train):
        model, rows = LogisticRegression(max_iter=1000, warm_start=True), z[train]
        logits += [model.set_params(C=c).fit(rows, y[train]).decision_function(z) for c in GRID.c_values]
    return logits


def with_scikit_learn(x: np.ndarray, folds: Folds, jobs: int) -> np.ndarray:
    """In float32, warm-started along the strengths."""
    with Parallel(jobs) as parallel:
        layers = (np.ascontiguousarray(x[:, layer]) for layer in range(x.shape[1]))
        logits = [parallel(delayed(_path)(layer, folds.y, train) for train in folds.training) for layer in layers]
    return choose(np.swapaxes(logits, 1, 2), folds)


def with_probekit(x: np.ndarray, folds: Folds, device: str, setting: tuple[str, int]) -> np.ndarray:
    """Batches of layers, with scikit-learn's tolerance in place of its own tighter one."""
    solver, size = setting
    logits = np.empty((x.shape[1], 2 * len(GRID.c_values), len(folds.training), len(x)), np.float32)
    for start in range(0, x.shape[1], size):
        for fit, train in enumerate(folds.training):
            labels = torch.from_numpy(folds.y[train]).to(device)
            for way, z in enumerate(scaled(x[:, start : start + size], train)):
                everything = torch.from_numpy(z).transpose(0, 1).contiguous().to(device)
                rows = everything[:, train]
                for index, c in enumerate(GRID.c_values, way * len(GRID.c_values)):
                    probes = fit_logistic_batch(rows, labels, c, tol=1e-4, normalize=False, solver=solver, cg_tol=1e-2)
                    weights, biases = (part.to(everything) for part in probes.to_tensor())
                    found = (everything @ weights[..., None])[..., 0] + biases[:, None]
                    logits[start : start + size, index, fit] = found.cpu().numpy()
    return choose(logits, folds)


def distance(ours: np.ndarray, theirs: np.ndarray) -> float:
    """The gap in the sweep's AUROC, or the mean gap by layer if that is larger."""
    gaps = np.abs(ours - theirs)
    return float(max(gaps[0], gaps[1:].mean()))


def main() -> None:
    args = arguments(__doc__, items=600, layers=32, width=960, repeats=2, device="cpu", pilot=1)
    y = np.random.default_rng(0).random(args.items) < 0.35
    x, folds = activations(y, args.layers, args.width), make_folds(y, None, GRID.folds, 0)
    jobs, setting = -1, ("newton-cg", 1)
    with_scikit_learn(x[:, :1, :8], folds, jobs)
    if args.pilot:
        jobs = best_setting("scikit-learn", partial(with_scikit_learn, x[:, :2], folds), (1, -1))
        settings = [("newton-cg", 1), ("newton-cg", 4), ("newton-cholesky", 4)]
        setting = best_setting("probekit", partial(with_probekit, x[:, :4], folds, args.device), settings)
    contenders = {
        "foreknow": partial(with_foreknow, x, folds, args.device),
        f"scikit-learn, n_jobs={jobs}": partial(with_scikit_learn, x, folds, jobs),
        "probekit, {}, {} layers".format(*setting): partial(with_probekit, x, folds, args.device, setting),
    }
    records = race(contenders, args.repeats, distance, 0.005)
    print("AUROC: " + ", ".join(f"{record.output[0]:.4f}" for record in records.values()))


if __name__ == "__main__":
    main()
