"""Typed settings for a run."""

from foreknow.config.sections import ContractConfig, EndpointConfig, ProbeConfig, Prompt, SandboxConfig, Style
from foreknow.config.settings import PRESETS, Config, load_config
from foreknow.config.studies import TrainingConfig

__all__ = [
    "PRESETS",
    "Config",
    "ContractConfig",
    "EndpointConfig",
    "ProbeConfig",
    "Prompt",
    "SandboxConfig",
    "Style",
    "TrainingConfig",
    "load_config",
]
