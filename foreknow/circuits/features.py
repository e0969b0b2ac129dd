"""The features of a sparse autoencoder that lie nearest to a direction."""

from __future__ import annotations

import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from foreknow.activations.requests import Site
from foreknow.circuits.components import check_count
from foreknow.circuits.showing import Shown, bar_figure
from foreknow.errors import ForeknowError, first_line
from foreknow.metrics import Result
from foreknow.records import Direction
from foreknow.records.arrays import as_array
from foreknow.records.direction import random_units
from foreknow.report.figures import GREY

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_RANDOM_DIRECTIONS = 200
_HOOK = re.compile(r"(?:.*\.)?(?:blocks|layers|h)\.(\d+)(?:\.(.+))?")
_SITES = {
    None: "residual",
    "hook_resid_post": "residual",
    "hook_out": "residual",
    "hook_attn_out": "attention",
    "hook_mlp_out": "mlp",
}
_BEFORE_THE_BLOCK = ("hook_resid_pre", "hook_in")


class Feature(Result):
    """A feature's number, and the cosine between the direction and what the feature writes."""

    feature: int
    cosine: float


class NearestFeatures(Shown):
    """The features with the largest cosines, of either sign. `nearest_features` makes one."""

    hook: str
    """Where the autoencoder says that it was trained."""
    centred: bool
    """Whether it works on activations less their own mean, so that the direction was centred too."""
    n_features: int
    chance: float
    """The size of cosine that the nearest feature exceeds for one random direction in twenty."""
    features: list[Feature]

    def rows(self) -> list[Feature]:
        """Return the features, the nearest first."""
        return self.features

    def _draw(self) -> Figure:
        """Draw a bar for each feature, with dashed lines at what chance gives."""
        names = [f"feature {row.feature}" for row in self.features]
        figure = bar_figure(names, [row.cosine for row in self.features], "cosine")
        for bound in (-self.chance, self.chance):
            figure.axes[0].axvline(bound, color=GREY, linestyle="--")
        return figure


def nearest_features(direction: Direction, sae: Any, top: int = 10) -> NearestFeatures:
    """List the features of a sparse autoencoder whose decoder vectors lie nearest to a direction.

    Args:
        direction: A direction at the layer and site that the autoencoder was trained at.
        sae: A sae-lens `SAE`, or the folder that its `save_model` wrote.
        top: How many features.
    """
    if not isinstance(direction, Direction):
        raise ForeknowError(f"Give a Direction first and the autoencoder second, not {direction!r:.60}.")
    check_count("top", top)
    sae = load_sae(sae)
    hook, decoder = hook_of(sae), as_array(sae.W_dec).astype(np.float32)
    if decoder.shape[1] != len(direction.vector):
        raise ForeknowError(
            f"The autoencoder has a width of {decoder.shape[1]}, and the direction {len(direction.vector)}. "
            "Use one that was trained on this model."
        )
    site = site_of_hook(hook)
    if site != Site(direction.layer, direction.site):
        raise ForeknowError(
            f"The autoencoder was trained at {hook}, which is the {site.kind} site of layer {site.layer}. The "
            f"direction lies at the {direction.site} site of layer {direction.layer}. Find one at the same place."
        )
    loading = sae.cfg.metadata.model_from_pretrained_kwargs or {}
    centred = bool(loading.get("center_writing_weights")) or sae.cfg.normalize_activations == "layer_norm"
    vectors = np.vstack([direction.vector, random_units(_RANDOM_DIRECTIONS, decoder.shape[1], seed=0)])
    if centred:
        vectors = vectors - vectors.mean(axis=1, keepdims=True)
    cosines = _units(vectors) @ _units(decoder).T
    own, by_chance = cosines[0], np.abs(cosines[1:]).max(axis=1)
    nearest = np.argsort(-np.abs(own), kind="stable")[:top]
    return NearestFeatures(
        hook=hook,
        centred=centred,
        n_features=len(decoder),
        chance=np.quantile(by_chance, 0.95),
        features=[Feature(feature=number, cosine=own[number]) for number in nearest],
    )


def hook_of(sae: Any) -> str:
    """Name the place that an autoencoder's decoder writes to. A transcoder reads at another."""
    return str(sae.cfg.metadata.hook_name_out or sae.cfg.metadata.hook_name)


def site_of_hook(hook: str) -> Site:
    """Translate a TransformerLens hook, or the path of a block, into a layer and a site."""
    match = _HOOK.fullmatch(hook)
    if match and match[2] in _SITES:
        return Site(int(match[1]), _SITES[match[2]])
    if match and match[2] in _BEFORE_THE_BLOCK and int(match[1]) > 0:
        return Site(int(match[1]) - 1)
    raise ForeknowError(
        f"The autoencoder was trained at {hook!r}, where foreknow has no directions. Use one for the residual stream "
        "between two blocks, or for hook_attn_out or hook_mlp_out."
    )


def load_sae(sae: Any) -> Any:
    """Load an autoencoder from its folder. One that is loaded already is returned as it is."""
    if not isinstance(sae, str | Path):
        if not hasattr(sae, "W_dec") or not hasattr(getattr(sae, "cfg", None), "metadata"):
            raise ForeknowError(f"Give a sae-lens SAE, or the folder of one, not {sae!r:.60}.")
        return sae
    if not (Path(sae) / "cfg.json").is_file():
        raise ForeknowError(f"{sae} holds no cfg.json. Give the folder that sae-lens's `save_model` wrote.")
    try:
        from sae_lens import SAE
    except ImportError as error:
        raise ForeknowError(
            f"Reading a sparse autoencoder needs sae-lens ({first_line(error)}): pip install 'foreknow[sae]'."
        ) from error
    try:
        return SAE.load_from_disk(str(sae))
    except Exception as error:  # A damaged file can fail in any way at all.
        raise ForeknowError(f"Cannot read the autoencoder in {sae}: {first_line(error)}. Save it again.") from error


def _units(rows: np.ndarray) -> np.ndarray:
    """Scale each row to a length of 1. A dead feature's row of zeros stays as it is."""
    return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-30)
