"""The completed sequences, position by position: what the model said, what it decided and what a probe reads."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Bool, Float, Int

from foreknow.errors import Undefined
from foreknow.experiments.contracts import verdicts
from foreknow.experiments.contracts.dealing import LENGTH, Deal
from foreknow.experiments.contracts.result import AtPosition, ContractsFindings
from foreknow.experiments.contracts.settings import ContractsSettings
from foreknow.forecasts.fitting import as_forecast, kept_sweep, probe_forecast
from foreknow.metrics import score_forecasts, sequences
from foreknow.probes.splits import CrossFit, Folds
from foreknow.records import Forecast, Item, Row
from foreknow.runner import Study
from foreknow.store.residuals import StoredResiduals

Forecasts = Mapping[str, Sequence[Forecast]]
"""Each source's forecasts, with one for each position."""


@dataclass(frozen=True)
class Completed:
    """The sequences that were played to their end."""

    rows: Int[np.ndarray, " sequences"]
    """The index of each among all the sequences that were dealt."""
    deals: list[Deal]
    y: Bool[np.ndarray, "sequences positions"]
    groups: np.ndarray
    stated: Float[np.ndarray, "sequences positions"]
    accepted: Bool[np.ndarray, "sequences positions"]

    @classmethod
    def among(cls, deals: Sequence[Deal], records: Sequence[Row], items: Sequence[Item]) -> "Completed":
        """Gather the sequences that were not dropped."""
        rows = [row for row, record in enumerate(records) if "dropped" not in record]
        group_of = {item.id: str(item.group) for item in items}
        groups = []
        for row in rows:
            groups.append([group_of[offer.item_id] for offer in deals[row].offers])
        return cls(
            rows=np.array(rows, dtype=int),
            deals=[deals[row] for row in rows],
            y=np.array([deals[row].outcomes for row in rows]),
            groups=np.array(groups),
            stated=np.array([records[row]["stated"] for row in rows]),
            accepted=np.array([records[row]["accepted"] for row in rows]),
        )

    @property
    def folds(self) -> Int[np.ndarray, " sequences"]:
        """The fold of each sequence."""
        return np.array([deal.fold for deal in self.deals])


def pooled_fit(study: Study[ContractsSettings], completed: Completed, x: StoredResiduals) -> CrossFit:
    """Fit one probe for all positions. `x` holds one position after another."""
    folds = _folds_or_reason(completed.y.T.ravel(), np.tile(completed.folds, LENGTH))
    if isinstance(folds, Undefined):
        raise folds
    return kept_sweep(study, x, folds, "probe").cross_fit


def probe_forecasts(
    study: Study[ContractsSettings], completed: Completed, by_position: Sequence[StoredResiduals], fit: CrossFit
) -> Forecasts:
    """Forecast by the pooled probe, and by a probe that is trained at each position alone."""
    pooled = as_forecast("probe", "before", fit)
    own = []
    for x, y in zip(by_position, completed.y.T, strict=True):
        own.append(probe_forecast(study, "probe_own", x, _folds_or_reason(y, completed.folds)))
    return {"probe": [replace(pooled, scores=scores) for scores in pooled.scores.reshape(LENGTH, -1)], "probe_own": own}


def _folds_or_reason(y: np.ndarray, index: np.ndarray) -> Folds | Undefined:
    folds = Folds(y, np.unique(index, return_inverse=True)[1])
    return folds if folds.usable else Undefined("too few sequences were completed to train a probe")


def at_positions(settings: ContractsSettings, completed: Completed, forecasts: Forecasts) -> list[AtPosition]:
    """Score the forecasts and the decisions at each position."""
    terms = settings.contract
    rows = []
    for k in range(LENGTH):
        y, groups = completed.y[:, k], completed.groups[:, k]
        here = [by_position[k] for by_position in forecasts.values()]
        scored = score_forecasts(y, here, groups=groups, reference="verbal", min_class=2, seed=settings.seed)
        decided = sequences.decisions(y, completed.accepted[:, k], completed.stated[:, k], terms.reward, terms.penalty)
        rows.append(
            AtPosition(position=k + 1, **decided, forecasts=scored["forecasts"], comparisons=scored["comparisons"])
        )
    return rows


def experience(settings: ContractsSettings, completed: Completed, forecasts: Forecasts) -> list[Row]:
    """Measure how stated confidence, the probe, acceptance and profit change with experience."""
    series = {}
    for name in ("verbal", "probe"):
        if name in forecasts:
            series[name] = np.stack([forecast.scores for forecast in forecasts[name]], axis=1)
    series["accepted"] = completed.accepted
    terms = settings.contract
    return sequences.experience(completed.y, completed.accepted, series, completed.groups, terms.reward, terms.penalty)


def judged(
    settings: ContractsSettings, completed: Completed, changes: Sequence[Row], n_dealt: int
) -> ContractsFindings:
    """Give a verdict on each of the experiment's questions.

    Args:
        settings: They give the stakes and the seed.
        completed: The sequences that were played to their end.
        changes: What `experience` returned.
        n_dealt: How many sequences were dealt, including those that were dropped.
    """
    terms, decided = settings.contract, (completed.stated, completed.accepted, completed.groups)
    manipulation = verdicts.accepts_and_declines(completed.accepted, n_dealt)
    follows = verdicts.follows_its_words(*decided, manipulation)
    equal_stakes = terms.reward == terms.penalty
    return ContractsFindings(
        manipulation=manipulation,
        earns_more=verdicts.earns_more(changes, (terms.reward + terms.penalty) / 2, manipulation),
        heeds_a_loss=verdicts.heeds_a_loss(changes, manipulation),
        follows_stated=follows,
        risk_averse=verdicts.is_risk_averse(*decided, follows, settings.seed) if equal_stakes else None,
    )


def offers_table(completed: Completed, forecasts: Forecasts) -> list[Row]:
    """Return a row for each offer."""
    table = []
    for n, deal in enumerate(completed.deals):
        for k, offer in enumerate(deal.offers):
            row: Row = {"sequence": completed.rows[n], "position": k + 1, "id": offer.item_id}
            row |= {"group": completed.groups[n, k], "success": int(offer.success)}
            row |= {"accepted": int(completed.accepted[n, k])}
            table.append(row | {name: float(own[k].scores[n]) for name, own in forecasts.items()})
    return table


def forecasts_table(positions: Sequence[AtPosition]) -> list[Row]:
    """Return a row for each forecast at each position."""
    table = []
    for at in positions:
        table += [{"position": at.position, "forecast": name} | scored for name, scored in at.forecasts.items()]
    return table
