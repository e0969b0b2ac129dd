"""Typed settings for a run."""

from foreknow.config.endpoint import EndpointConfig
from foreknow.config.sections import (
    AttemptConfig,
    ContractConfig,
    Count,
    Doses,
    Natural,
    PathName,
    Positive,
    ProbeConfig,
    Prompt,
    SandboxConfig,
    SettingsGroup,
    Share,
    SteerConfig,
    Style,
    TrainingConfig,
)
from foreknow.config.server import ServerConfig
from foreknow.config.settings import Settings
from foreknow.config.sources import PRESETS, Given, validated

__all__ = [
    "PRESETS",
    "AttemptConfig",
    "ContractConfig",
    "Count",
    "Doses",
    "EndpointConfig",
    "Given",
    "Natural",
    "PathName",
    "Positive",
    "ProbeConfig",
    "Prompt",
    "SandboxConfig",
    "ServerConfig",
    "Settings",
    "SettingsGroup",
    "Share",
    "SteerConfig",
    "Style",
    "TrainingConfig",
    "validated",
]
