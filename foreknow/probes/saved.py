"""A probe that is saved for later use, with its prompt and its model's fingerprint."""

from dataclasses import asdict, dataclass, fields
from pathlib import Path

import numpy as np
from jaxtyping import Float
from scipy.special import expit

from foreknow.config import Settings
from foreknow.errors import ForeknowError
from foreknow.files import FORMAT_VERSION, check_folder_format, check_format, damaged, read_json
from foreknow.probes.familiarity import Familiarity
from foreknow.probes.layers import Sweep
from foreknow.probes.splits import platt
from foreknow.records import Row


@dataclass(frozen=True)
class SavedProbe:
    """A calibrated probe on one layer, as probe.json holds it."""

    config: Row
    """The settings that give the model and the prompt which it reads."""
    fingerprint: str
    layer: int
    threshold: float | None
    """The chance below which to abstain, where one has been certified."""
    intercept: float
    weights: list[float]
    familiarity: Familiarity | None = None
    """What its training activations were like. Probes of earlier releases lack this."""

    @classmethod
    def of(cls, sweep: Sweep, settings: Settings, style: str, fingerprint: str) -> "SavedProbe":
        """Take the sweep's final probe, Platt-scaled on its out-of-fold scores."""
        fit = sweep.cross_fit
        (slope,), shift = platt(fit.out_of_fold[:, None], fit.folds.y)
        prompt = "short" if style == "likelihood" else style
        config = {
            "model": settings.model,
            "revision": settings.revision,
            **settings.model_dump(include={"chat_template"}),
            "attempt": {"style": style}
            | settings.attempt.model_dump(include={"thinking", "max_new_tokens", "temperature"}),
            "prompts": {prompt: settings.prompt(prompt).model_dump(mode="json")},
        }
        intercept = float(slope * sweep.probe.intercept_[0] + shift)
        weights = (slope * sweep.probe.coef_[0]).tolist()
        familiarity = Familiarity.fit(sweep.trained_on, sweep.folds)
        return cls(config, fingerprint, int(sweep.best_layer), None, intercept, weights, familiarity)

    @classmethod
    def load(cls, source: str | Path) -> "SavedProbe":
        """Read a probe.json or an abstention.json, or the probe.json of a run folder."""
        path = Path(source) / "probe.json" if Path(source).is_dir() else Path(source)
        if not path.is_file():
            raise ForeknowError(
                f"{path} does not exist. `foreknow probe DIR` writes it when a run has enough successes and "
                "failures, and its prompts were not imported."
            )
        stored = read_json(path)
        names = [field.name for field in fields(cls) if field.name != "familiarity"]
        check_format(stored, path)
        check_folder_format(path)
        if not isinstance(stored, dict) or not set(stored) >= {"format_version", *names}:
            raise ForeknowError(
                f"{path} is not a saved probe. Give a run folder, or its probe.json or abstention.json."
            )
        try:
            familiarity = Familiarity(**stored["familiarity"]) if stored.get("familiarity") else None
        except TypeError as error:
            raise damaged(path, error, "`foreknow probe DIR` writes it again") from error
        return cls(**{name: stored[name] for name in names}, familiarity=familiarity)

    def to_json(self) -> Row:
        """Return the content of the probe's file."""
        return {"format_version": FORMAT_VERSION} | asdict(self)

    def chance(self, residuals: Float[np.ndarray, "items width"]) -> Float[np.ndarray, " items"]:
        """Give the chance of success for each residual of the probe's layer."""
        return expit(np.asarray(residuals) @ np.array(self.weights) + self.intercept)
