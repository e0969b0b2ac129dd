"""The settings of the server that writes a local model's answers."""

from typing import Any

from pydantic import Field, JsonValue, field_validator, model_validator

from foreknow.config.endpoint import ApiConfig, checked_url
from foreknow.config.sections import Count, Natural, PathName, Positive

IN_PROCESS = "vllm"
"""Stands in place of a URL, to have vLLM started in this process."""

_NOT_FOR_VLLM = {
    "model": "Give server.model",
    "hf_token": "A run stores its settings, so put the token in HF_TOKEN",
    "trust_remote_code": "foreknow runs no remote code, so start that server yourself and give its URL",
}


class ServerConfig(ApiConfig):
    """The vLLM or llama.cpp that writes a local model's answers."""

    url: str | None = Field(
        None,
        repr=False,
        description="The server's base URL, which usually ends in /v1, or `vllm` to start vLLM in this process.",
    )
    seconds: Positive = Field(1800.0, description="How long to wait for one answer, its time in the queue included.")
    retries: Natural = Field(3, description="How often a request is repeated after a time-out or a server's error.")
    concurrency: Count = Field(256, description="The most requests that are sent at once.")
    model: PathName | None = Field(
        None, description="The model's name at the server. By default the local model's, or the server's only one."
    )
    tolerance: Positive = Field(
        0.1, description="How far the server's log-probabilities may lie from the local model's, on average."
    )
    vllm: dict[str, JsonValue] = Field(
        default={}, description="Arguments for vLLM in this process, such as {gpu_memory_utilization: 0.5}."
    )

    @field_validator("url")
    @classmethod
    def _is_a_base_url(cls, url: str | None) -> str | None:
        return url if url == IN_PROCESS else checked_url(url, "FOREKNOW_SERVER_KEY")

    @model_validator(mode="after")
    def _vllm_arguments_are_usable(self) -> "ServerConfig":
        if refused := self.vllm.keys() & _NOT_FOR_VLLM.keys():
            name = min(refused)
            raise ValueError(f"vllm.{name} is not taken. {_NOT_FOR_VLLM[name]}")
        if self.vllm and self.url != IN_PROCESS:
            raise ValueError("the arguments under `vllm` are for --server vllm. Give a server its own when it starts")
        return self

    @property
    def shown_url(self) -> str | None:
        """The URL as files and messages show it, or `vllm`."""
        return self.url if self.url == IN_PROCESS else super().shown_url

    def possible_secrets(self) -> list[str]:
        """List the texts that are never stored, which must also be cut out of the server's error messages."""
        return [] if self.url == IN_PROCESS else super().possible_secrets()

    def to_json(self) -> dict[str, Any]:
        """Return the settings as a run stores them, with a hash in place of anything that could be a key."""
        return self.model_dump(mode="json") | {"url": self.shown_url}
