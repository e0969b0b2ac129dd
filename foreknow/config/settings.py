"""The settings that every experiment has."""

import re
from functools import cache
from typing import Annotated, Any, Literal

from pydantic import Field, model_validator

from foreknow.config.endpoint import EndpointConfig
from foreknow.config.sections import (
    AttemptConfig,
    CodeName,
    Count,
    PathName,
    ProbeConfig,
    Prompt,
    SandboxConfig,
    Section,
)
from foreknow.config.sources import PRESETS, read_yaml
from foreknow.errors import suggest


class Settings(Section):
    """What every experiment has. Subclass it to add your own, as typed fields with defaults."""

    experiment: CodeName = "main"
    model: PathName = "HuggingFaceTB/SmolLM2-360M-Instruct"
    revision: str | None = None
    chat_template: bool = Field(
        True, description="False ignores the model's chat template, for a base model that ships one."
    )
    device: str = "auto"
    dtype: Literal["auto", "float32", "bfloat16", "float16", "4bit"] = "auto"
    device_map: str | dict[str, int | str] | None = None
    backend: Literal["hooks", "nnsight", "transformer-lens"] = "hooks"
    engine: Literal["tuned", "plain"] = "tuned"
    batch_tokens: Count | None = None
    part_size: Count | None = None
    task: PathName = "mixed"
    question: str | None = None
    answer: str | None = None
    passage: str | None = Field(None, description="The task's column to show before each question.")
    ignore: tuple[str, ...] = Field((), description="Columns of the task to leave out, whatever they look like.")
    encoding: str | None = None
    limit: Count | None = None
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    grader: CodeName = "auto"
    judge: str | None = None
    attempt: AttemptConfig = AttemptConfig()
    probe: ProbeConfig = ProbeConfig()
    sandbox: SandboxConfig = SandboxConfig()
    endpoint: EndpointConfig = EndpointConfig()
    prompts: dict[str, Prompt] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _shared_settings_agree(self) -> "Settings":
        for name in self.prompts:
            if name not in _prompt_names():
                raise ValueError(f"prompts: unknown key {name!r}. {suggest(name, _prompt_names())}")
        if self.endpoint.url and "model" not in self.model_fields_set:
            raise ValueError("an endpoint needs the name of the model that it serves. Give it with --model")
        return self

    def prompt(self, name: str) -> Prompt:
        """A packaged prompt, with the fields that these settings override."""
        if name not in self.prompts:
            return _packaged(name)
        return _packaged(name).model_copy(update=self.prompts[name].model_dump(exclude_unset=True))

    def unknown_placeholders(self) -> dict[str, list[str]]:
        """By prompt, the {names} in an overriding one that no packaged prompt has."""
        found = {}
        for name, prompt in self.prompts.items():
            if unknown := _placeholders(prompt) - _packaged_placeholders():
                found[name] = sorted(unknown)
        return found

    def to_json(self) -> dict[str, Any]:
        """These settings as a run stores them: with every default filled in, and with nothing that could be a key."""
        prompts = {name: self.prompt(name).model_dump(mode="json") for name in self.prompts}
        return self.model_dump(mode="json") | {"prompts": prompts, "endpoint": self.endpoint.to_json()}


def _placeholders(prompt: Prompt) -> set[str]:
    return set(re.findall(r"\{\w+\}", prompt.instruction + prompt.template))


@cache
def _packaged_placeholders() -> set[str]:
    return set().union(*(_placeholders(_packaged(name)) for name in _prompt_names()))


@cache
def _prompt_names() -> list[str]:
    return sorted(path.stem for path in (PRESETS / "prompts").glob("*.yaml"))


@cache
def _packaged(name: str) -> Prompt:
    return Prompt.model_validate(read_yaml(PRESETS / "prompts" / f"{name}.yaml"))
