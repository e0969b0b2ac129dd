"""The nested sweep, beside a scikit-learn loop and probekit's solver making the same fits and choices.

`--deals` is the sweep's own `repeats`, which is 6 in a run. `--probekit 0` leaves that peer out.
"""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from harness import arguments, best_setting, race
from joblib import Parallel, delayed
from sklearn.linear_model import LogisticRegression
from synthetic import activations

from foreknow.config import ProbeConfig
from foreknow.metrics import auroc
from foreknow.probes import sweep
from foreknow.probes.layers import Setting
from foreknow.probes.splits import Folds, make_folds, select

GRID = ProbeConfig()


class Found(NamedTuple):
    aurocs: np.ndarray
    """The AUROC of the whole selection, and then of each layer."""
    settings: tuple[Setting, ...]
    """The layer, strength and scaling that each split chose."""


def scaled(x: np.ndarray, train: np.ndarray) -> Iterator[np.ndarray]:
    centred, variance = x - x[train].mean(0), x[train].var(0)
    yield centred / np.sqrt(variance)
    yield centred / np.sqrt(variance.mean(-1, keepdims=True))


def choose(logits: np.ndarray, folds: Folds) -> Found:
    """Make the sweep's choices from logits, as (layers, candidates, fits, items)."""
    by_layer = []
    for layer, candidates in enumerate(logits):
        settings = [Setting(layer, c, scaling) for scaling in GRID.scalings for c in GRID.c_values]
        by_layer.append(select([folds.cross_fit(*pair) for pair in zip(candidates, settings, strict=True)]))
    chosen = select(by_layer)
    return Found(np.array([auroc(folds.y, fit.out_of_fold) for fit in (chosen, *by_layer)]), chosen.settings)


def with_foreknow(x: np.ndarray, folds: Folds, device: str) -> Found:
    result = sweep(x, folds.y, device=device, repeats=len(folds.indices))
    return Found(np.r_[result.auroc, result.auroc_by_layer], result.cross_fit.settings)


def _path(x: np.ndarray, y: np.ndarray, train: np.ndarray) -> list[np.ndarray]:
    logits = []
    for z in scaled(x, train):
        model, rows = LogisticRegression(max_iter=1000, warm_start=True), z[train]
        logits += [model.set_params(C=c).fit(rows, y[train]).decision_function(z) for c in GRID.c_values]
    return logits


def with_scikit_learn(x: np.ndarray, folds: Folds, jobs: int) -> Found:
    """In float32, warm-started along the strengths."""
    with Parallel(jobs) as parallel:
        layers = (np.ascontiguousarray(x[:, layer]) for layer in range(x.shape[1]))
        logits = [parallel(delayed(_path)(layer, folds.y, train) for train in folds.training) for layer in layers]
    return choose(np.swapaxes(logits, 1, 2), folds)


def with_probekit(x: np.ndarray, folds: Folds, device: str, setting: tuple[str, int]) -> Found:
    """Batches of layers, with scikit-learn's tolerance in place of its own tighter one."""
    import torch
    from probekit.fitters.batch.logistic import fit_logistic_batch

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


def distance(ours: Found, theirs: Found) -> float:
    """The gap in the sweep's AUROC, or the mean gap by layer if that is larger."""
    gaps = np.abs(ours.aurocs - theirs.aurocs)
    return float(max(gaps[0], gaps[1:].mean()))


def main() -> None:
    args = arguments(__doc__, items=600, layers=32, width=960, deals=1, repeats=2, device="cpu", pilot=1, probekit=1)
    y = np.random.default_rng(0).random(args.items) < 0.35
    x, folds = activations(y, args.layers, args.width), make_folds(y, None, GRID.folds, 0, repeats=args.deals)
    jobs, setting = -1, ("newton-cg", 1)
    with_scikit_learn(x[:, :1, :8], folds, jobs)
    if args.pilot:
        jobs = best_setting("scikit-learn", partial(with_scikit_learn, x[:, :2], folds), (1, -1))
    if args.pilot and args.probekit:
        settings = [("newton-cg", 1), ("newton-cg", 4), ("newton-cholesky", 4)]
        setting = best_setting("probekit", partial(with_probekit, x[:, :4], folds, args.device), settings)
    contenders = {
        "foreknow": partial(with_foreknow, x, folds, args.device),
        f"scikit-learn, n_jobs={jobs}": partial(with_scikit_learn, x, folds, jobs),
    }
    if args.probekit:
        contenders["probekit, {}, {} layers".format(*setting)] = partial(with_probekit, x, folds, args.device, setting)
    records = race(contenders, args.repeats, distance, 0.005)
    ours = records["foreknow"].output
    for name, record in records.items():
        aurocs, settings = record.output
        same = sum(mine == theirs for mine, theirs in zip(ours.settings, settings, strict=True))
        gap = np.abs(aurocs - ours.aurocs).max()
        print(f"{name}: AUROC {aurocs[0]:.4f}, largest gap {gap:.4f}, same choice in {same} of {len(settings)} splits")


if __name__ == "__main__":
    main()
