"""The settings that every experiment has."""

import re
from collections.abc import Mapping
from functools import cache
from typing import Annotated, Any, Literal, Self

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
    SettingsGroup,
)
from foreknow.config.server import ServerConfig
from foreknow.config.sources import PRESETS, read_yaml
from foreknow.errors import suggest

_ATTEMPT_PROMPTS = ("short", "choice", "reasoning", "code")


class Settings(SettingsGroup):
    """The settings that every experiment has. Subclass it to add your own, as typed fields with defaults."""

    experiment: CodeName = Field(
        "main",
        description="The experiment to run: a built-in or installed one's name, or a Python file. `main` is the main"
        " job.",
    )
    model: PathName = Field(
        "HuggingFaceTB/SmolLM2-360M-Instruct",
        description="A causal language model's Hugging Face name or folder, or a LoRA adapter's folder. Remote code "
        "is never run: load such a model yourself, and pass it in Python.",
    )
    revision: str | None = Field(None, description="The model's branch, tag or commit on Hugging Face.")
    chat_template: bool = Field(
        True, description="False ignores the model's chat template, for a base model that ships one."
    )
    device: str = Field(
        "auto", description="Where the model runs, such as `cpu` or `cuda:1`. `auto` takes a GPU if there is one."
    )
    dtype: Literal["auto", "float32", "bfloat16", "float16", "4bit"] = Field(
        "auto", description="The number format of the weights. `auto` is bfloat16 with CUDA, and otherwise float32."
    )
    device_map: str | dict[str, int | str] | None = Field(
        None, description="Spreads the model over several cards: `auto`, `balanced`, or a device for each module."
    )
    backend: Literal["hooks", "nnsight", "transformer-lens"] = Field(
        "hooks", description="Whose hooks read and edit the activations. `hooks` are PyTorch's own."
    )
    engine: Literal["tuned", "plain"] = Field(
        "tuned",
        description="`tuned` batches prompts and shares their prefixes. `plain` runs one prompt at a time, as a "
        "reference.",
    )
    batch_tokens: Count | None = Field(
        None, description="The most prompt tokens in one batch. By default 2,048 on a CPU and 32,768 elsewhere."
    )
    part_size: Count | None = Field(
        None, description="How many prompts are done between two saves. By default 64 on a CPU and 1,024 on a card."
    )
    task: PathName = Field(
        "mixed", description="The questions: the built-in `mixed`, a file, a folder or `hf:DATASET`."
    )
    question: str | None = Field(None, description="The task's column of questions, if it is not found by its name.")
    answer: str | None = Field(
        None, description="The task's column of accepted answers, if it is not found by its name."
    )
    passage: str | None = Field(None, description="The task's column to show before each question.")
    ignore: tuple[str, ...] = Field((), description="Columns of the task to leave out, whatever they look like.")
    encoding: str | None = Field(None, description="The encoding of the task's file. By default it is detected.")
    limit: Count | None = Field(
        None, description="Use a seeded random sample of this many items. By default all are used."
    )
    seed: Annotated[int, Field(ge=0, lt=2**32)] = Field(
        0, description="Fixes the items, samples, folds, random directions and bootstrap draws."
    )
    grader: CodeName = Field(
        "auto",
        description="What marks a reply as right or wrong: a built-in grader's name, or `file.py:function`. `auto` "
        "picks one that suits the items.",
    )
    judge: str | None = Field(None, description="The model that marks replies under the grader `judge`.")
    attempt: AttemptConfig = Field(AttemptConfig(), description="How the model answers the task's questions.")
    probe: ProbeConfig = Field(ProbeConfig(), description="How probes are trained and cross-validated.")
    sandbox: SandboxConfig = Field(SandboxConfig(), description="The limits on model-written code.")
    endpoint: EndpointConfig = Field(EndpointConfig(), description="How to reach a hosted model.")
    server: ServerConfig = Field(ServerConfig(), description="The vLLM or llama.cpp that writes the answers.")
    prompts: dict[str, Prompt] = Field(
        default_factory=dict,
        description="Changes to the packaged prompts. NAME is that of a YAML file in `configs/prompts/`, "
        "and what you leave out stays as it is there.",
    )

    @model_validator(mode="after")
    def _shared_settings_agree(self) -> "Settings":
        for name in self.prompts:
            if name not in _prompt_names():
                raise ValueError(f"prompts: unknown key {name!r}. {suggest(name, _prompt_names())}")
        if self.endpoint.url and "model" not in self.model_fields_set:
            raise ValueError("an endpoint needs the name of the model that it serves. Give it with --model")
        if self.endpoint.url and isinstance(self.server, ServerConfig) and self.server.url:
            raise ValueError("a server writes for a local model, and an endpoint replaces it. Give only one of the two")
        return self

    def prompt(self, name: str) -> Prompt:
        """Return a packaged prompt, with the fields that these settings override."""
        if name not in self.prompts:
            return _packaged(name)
        return _packaged(name).model_copy(update=self.prompts[name].model_dump(exclude_unset=True))

    def with_prompt_defaults(self, defaults: Mapping[str, Mapping[str, Any]]) -> Self:
        """Return these settings with other defaults for some prompts' fields. The fields that the user set stay."""
        prompts = dict(self.prompts)
        for name, fields in defaults.items():
            own_fields = prompts[name].model_dump(exclude_unset=True) if name in prompts else {}
            prompts[name] = Prompt.model_validate({**fields, **own_fields})
        return self.model_copy(update={"prompts": prompts})

    def with_prompts_for_thinking(self) -> Self:
        """Under `attempt.thinking`, take the packaged worked examples out of the prompts for attempts.

        Their replies have no thought, and a model that follows them does not think. A user's own examples stay.
        """
        if not self.attempt.thinking:
            return self
        return self.with_prompt_defaults({name: {"examples": ()} for name in _ATTEMPT_PROMPTS})

    def unknown_placeholders(self) -> dict[str, list[str]]:
        """Map each overridden prompt to those of its {names} that no packaged prompt has."""
        found = {}
        for name, prompt in self.prompts.items():
            if unknown := _placeholders(prompt) - _packaged_placeholders():
                found[name] = sorted(unknown)
        return found

    def to_json(self) -> dict[str, Any]:
        """Return the settings as a run stores them: with every default, and with nothing that could be a key."""
        prompts = {name: self.prompt(name).model_dump(mode="json") for name in self.prompts}
        stored = self.model_dump(mode="json") | {"prompts": prompts, "endpoint": self.endpoint.to_json()}
        # An experiment may have a field of its own under this name.
        return stored | ({"server": self.server.to_json()} if isinstance(self.server, ServerConfig) else {})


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
