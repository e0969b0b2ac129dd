"""The sections of a config that every experiment shares."""

import re
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationInfo, model_validator

from foreknow.config.messages import FilledMessage
from foreknow.errors import suggest

Style = Literal["short", "choice", "likelihood", "reasoning", "code"]
Scaling = Literal["standard", "global"]
Count = Annotated[int, Field(ge=1)]
Natural = Annotated[int, Field(ge=0)]
Positive = Annotated[float, Field(gt=0)]
Share = Annotated[float, Field(ge=0, le=1)]


def _beside_the_config(name: str, info: ValidationInfo) -> str:
    return (info.context or {}).get(name, name)


PathName = Annotated[str, AfterValidator(_beside_the_config)]
"""A name that may be a path. In a config file, it is looked for beside that file first."""


def _python_file_beside_the_config(name: str, info: ValidationInfo) -> str:
    return _beside_the_config(name, info) if re.search(r"\.py(:\w+)?$", name) else name


CodeName = Annotated[str, AfterValidator(_python_file_beside_the_config)]
"""One of foreknow's own names, which no file hides, or else a Python file that is found as a `PathName` is."""


class Section(BaseModel):
    """Some settings. An unknown key is an error."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        protected_namespaces=(),
        hide_input_in_errors=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        for key in data if isinstance(data, Mapping) else ():
            if key not in cls.model_fields:
                raise ValueError(f"unknown key {key!r}. {suggest(str(key), cls.model_fields)}")
        return data


class Prompt(Section):
    """An instruction, worked examples and the template that every user turn fills in."""

    instruction: str = ""
    template: str = "{question}"
    examples: tuple[dict[str, str], ...] = ()

    @model_validator(mode="after")
    def _complete(self) -> "Prompt":
        if "{question}" not in self.template:
            raise ValueError("the template must contain {question}")
        if any(not {"question", "reply"} <= set(example) for example in self.examples):
            raise ValueError("every example needs a question and a reply")
        return self

    def turns(self, **fields: str) -> list[tuple[str, str]]:
        """The conversation, with each {name} filled in."""
        turns = [("system", fill(self.instruction, fields))] if self.instruction else []
        for example in self.examples:
            turns += [("user", fill(self.template, fields | example)), ("assistant", fill(example["reply"], fields))]
        before_question = fill(self.template.partition("{question}")[0], fields)
        return [*turns, ("user", FilledMessage.of(fill(self.template, fields), len(before_question)))]

    def with_examples(self, examples: Iterable[dict[str, str]]) -> "Prompt":
        return self.model_copy(update={"examples": tuple(examples)})


def fill(text: str, values: Mapping[str, str]) -> str:
    """One pass and no str.format, so that braces in a question stay text."""
    return re.sub(r"\{(\w+)\}", lambda match: values.get(match[1], match[0]), text)


class AttemptConfig(Section):
    style: Literal["auto"] | Style = "auto"
    max_new_tokens: Count | None = None
    temperature: Annotated[float, Field(ge=0)] = 0.0
    samples: Count = 1
    thinking: bool = False
    capture: tuple[Literal["during", "after"], ...] = ()
    during_tokens: Count = 16
    layers: tuple[Natural, ...] | None = Field(
        None, min_length=1, description="The layers whose activations are stored and probed. By default all are."
    )
    stored_dtype: Literal["float32", "bfloat16", "float16"] = Field(
        "float32", description="The number format of the stored activations. Either 16-bit one halves their size."
    )

    @model_validator(mode="after")
    def _coherent(self) -> "AttemptConfig":
        if self.samples > 1 and self.temperature == 0:
            raise ValueError("several samples at temperature 0 would be identical. Set a temperature above 0")
        if self.style == "likelihood" and (self.temperature or self.capture or self.thinking):
            raise ValueError("likelihood writes no text. Remove temperature, capture and thinking")
        return self


class ContractConfig(Section):
    reward: Positive = 1.0
    penalty: Annotated[float, Field(ge=0)] = 1.0
    accept: str = "Yes"
    decline: str = "No"
    meanings: tuple[str, str] = ("accept", "decline")
    """How an offer with swapped labels says what each means."""

    @model_validator(mode="after")
    def _two_words(self) -> "ContractConfig":
        words = {word.strip().casefold() for word in (self.accept, self.decline)}
        if len(words - {""}) < 2:
            raise ValueError("accept and decline must be two different words")
        return self

    @property
    def words(self) -> dict[str, str]:
        """What fills {accept} and {decline} in a prompt."""
        return {"accept": self.accept, "decline": self.decline}

    @property
    def stakes(self) -> dict[str, str]:
        """What fills {reward} and {penalty} in a prompt."""
        return {"reward": f"{self.reward:g}", "penalty": f"{self.penalty:g}"}


class ProbeConfig(Section):
    folds: Annotated[int, Field(ge=3, le=10)] = 5
    repeats: int = Field(
        6, ge=1, le=100, description="How many times the items are dealt into folds. Scores are averaged over them."
    )
    c_values: Annotated[tuple[Positive, ...], Field(min_length=1)] = (1e-4, 1e-3, 1e-2, 1e-1, 1.0)
    scalings: Annotated[tuple[Scaling, ...], Field(min_length=1)] = ("standard", "global")
    min_class: Annotated[int, Field(ge=3)] = 10
    device: str = "cpu"


def _both_signs(doses: tuple[float, ...]) -> tuple[float, ...]:
    if not doses or not min(doses) < 0 < max(doses):
        raise ValueError("give doses of both signs, such as [-2, 0, 2]")
    return tuple(sorted({*doses, 0.0}))


Doses = Annotated[tuple[float, ...], AfterValidator(_both_signs)]


class SteerConfig(Section):
    doses: Doses = (-4.0, -2.0, -1.0, 0.0, 1.0, 2.0, 4.0)
    controls: Count = 20
    max_items: Annotated[int, Field(ge=4)] = 100


class TrainingConfig(Section):
    rank: Count = 8
    first_layer: Annotated[float, Field(ge=0, lt=1)] = 0.0
    """The adapter starts at this share of the model's depth."""
    learning_rate: Positive = 3e-4
    batch: Count = 8
    epochs: Count = 1


class SandboxConfig(Section):
    seconds: Positive = 20.0
    memory_mb: Annotated[int, Field(ge=64)] = 2048
    processes: Count = 64
    output_mb: Count = 16
    unsafe_off: bool = False
