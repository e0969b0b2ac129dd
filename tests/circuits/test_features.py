"""The nearest features of real sae-lens autoencoders."""

import numpy as np
import pytest
import torch

from foreknow import Direction, ForeknowError
from foreknow.circuits import nearest_features
from foreknow.circuits.features import site_of_hook

VECTOR = np.random.default_rng(0).normal(size=32)
CENTRED = VECTOR - VECTOR.mean()


def autoencoder(hook, **metadata):
    """Feature 5 writes the opposite of CENTRED, and feature 6 is dead."""
    sae_lens = pytest.importorskip("sae_lens")
    from sae_lens.saes.sae import SAEMetadata

    torch.manual_seed(0)
    config = sae_lens.StandardSAEConfig(d_in=32, d_sae=64, metadata=SAEMetadata(hook_name=hook, **metadata))
    sae = sae_lens.StandardSAE(config)
    sae.W_dec.data[5], sae.W_dec.data[6] = torch.tensor(-3 * CENTRED), 0
    return sae


def test_a_planted_feature_is_found_in_a_saved_autoencoder(tmp_path):
    autoencoder("blocks.2.hook_resid_pre").save_model(tmp_path)
    found = nearest_features(Direction.from_array(CENTRED, 1), tmp_path, top=3)
    assert (found.features[0].feature, found.features[0].cosine) == (5, pytest.approx(-1))
    assert abs(found.features[1].cosine) < found.chance < 0.8
    with pytest.raises(ForeknowError, match="residual site of layer 1"):
        nearest_features(Direction.from_array(CENTRED, 2), tmp_path)


def test_the_direction_is_centred_where_the_activations_were():
    direction, hook = Direction.from_array(CENTRED + 1, 1), "blocks.1.hook_resid_post"
    centring = autoencoder(hook, model_from_pretrained_kwargs={"center_writing_weights": True})
    assert nearest_features(direction, centring).features[0].cosine == pytest.approx(-1)
    assert abs(nearest_features(direction, autoencoder(hook)).features[0].cosine) < 0.8


def test_hooks_are_translated_or_refused():
    assert site_of_hook("model.layers.3") == site_of_hook("blocks.4.hook_resid_pre") == (3, "residual")
    assert site_of_hook("blocks.3.hook_mlp_out") == (3, "mlp")
    for hook in ("blocks.0.hook_resid_pre", "blocks.1.attn.hook_z", "blocks.1.hook_resid_mid", "None"):
        with pytest.raises(ForeknowError, match="no directions"):
            site_of_hook(hook)
