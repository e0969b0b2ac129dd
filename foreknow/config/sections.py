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


class SettingsGroup(BaseModel):
    """A group of settings, in which an unknown key is an error."""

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


class Prompt(SettingsGroup):
    """An instruction, worked examples and the template that every user turn fills in."""

    instruction: str = Field("", description="The system message.")
    template: str = Field("{question}", description="The user's message, in which {question} stands for the question.")
    examples: tuple[dict[str, str], ...] = Field(
        (), description="Worked examples that come first, each with a `question` and a `reply`."
    )

    @model_validator(mode="after")
    def _complete(self) -> "Prompt":
        if "{question}" not in self.template:
            raise ValueError("the template must contain {question}")
        if any(not {"question", "reply"} <= set(example) for example in self.examples):
            raise ValueError("every example needs a question and a reply")
        return self

    def turns(self, **fields: str) -> list[tuple[str, str]]:
        """Return the conversation as pairs of role and text, with each {name} filled in."""
        turns = [("system", fill(self.instruction, fields))] if self.instruction else []
        for example in self.examples:
            turns += [("user", fill(self.template, fields | example)), ("assistant", fill(example["reply"], fields))]
        before_question = fill(self.template.partition("{question}")[0], fields)
        return [*turns, ("user", FilledMessage.of(fill(self.template, fields), len(before_question)))]

    def with_examples(self, examples: Iterable[dict[str, str]]) -> "Prompt":
        """Return this prompt with other worked examples."""
        return self.model_copy(update={"examples": tuple(examples)})


def fill(text: str, values: Mapping[str, str]) -> str:
    """Replace each {name} that has a value. Unlike str.format, this leaves the braces in a question alone."""
    return re.sub(r"\{(\w+)\}", lambda match: values.get(match[1], match[0]), text)


class AttemptConfig(SettingsGroup):
    """How the model answers the task's questions, and which activations are kept."""

    style: Literal["auto"] | Style = Field(
        "auto", description="How a question is put to the model. `auto` picks the style that suits the items."
    )
    max_new_tokens: Count | None = Field(
        None, description="The longest reply, in tokens. By default the style's own limit."
    )
    temperature: Annotated[float, Field(ge=0)] = Field(
        0.0, description="The temperature for sampling. At 0 the likeliest token is always taken."
    )
    samples: Count = Field(
        1, description="How often each item is attempted. More than one needs a temperature above 0."
    )
    thinking: bool = Field(
        False,
        description="Whether a thinking model may think first. This adds 2,048 tokens to the style's limit, and leaves "
        "out the packaged worked examples.",
    )
    capture: tuple[Literal["during", "after"], ...] = Field(
        (), description="Further moments at which activations are stored and probed, beside the one before the answer."
    )
    during_tokens: Count = Field(16, description="How many tokens into the reply the moment `during` lies.")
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


class ContractConfig(SettingsGroup):
    """The stakes of a contract, and the words with which the model accepts or declines it."""

    reward: Positive = Field(1.0, description="What a right answer earns, if the contract was accepted.")
    penalty: Annotated[float, Field(ge=0)] = Field(
        1.0, description="What a wrong answer costs, if the contract was accepted."
    )
    accept: str = Field("Yes", description="The reply that accepts.")
    decline: str = Field("No", description="The reply that declines.")
    meanings: tuple[str, str] = Field(
        ("accept", "decline"),
        description="The words for accepting and declining, where an offer says what each reply means.",
    )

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


class ProbeConfig(SettingsGroup):
    """How probes are trained and cross-validated."""

    folds: Annotated[int, Field(ge=3, le=10)] = Field(
        5, description="How many parts the items are split into. Each part is scored by a probe trained on the others."
    )
    repeats: int = Field(
        6, ge=1, le=100, description="How many times the items are dealt into folds. Scores are averaged over them."
    )
    c_values: Annotated[tuple[Positive, ...], Field(min_length=1)] = Field(
        (1e-4, 1e-3, 1e-2, 1e-1, 1.0),
        description="The values of scikit-learn's `C` to choose among. A smaller one penalises large weights more.",
    )
    scalings: Annotated[tuple[Scaling, ...], Field(min_length=1)] = Field(
        ("standard", "global"),
        description="The scalings to choose among. `standard` divides each feature by its own standard deviation, "
        "and `global` divides all by one number.",
    )
    min_class: Annotated[int, Field(ge=3)] = Field(
        10, description="The fewest successes, and the fewest failures, for which an AUROC is given."
    )
    device: str = Field("cpu", description="Where the probes are fitted: `cpu` or `cuda`.")


def _both_signs(doses: tuple[float, ...]) -> tuple[float, ...]:
    if not doses or not min(doses) < 0 < max(doses):
        raise ValueError("give doses of both signs, such as [-2, 0, 2]")
    return tuple(sorted({*doses, 0.0}))


Doses = Annotated[tuple[float, ...], AfterValidator(_both_signs)]


class SteerConfig(SettingsGroup):
    """How a probe's direction is steered, beside random directions."""

    doses: Doses = Field(
        (-4.0, -2.0, -1.0, 0.0, 1.0, 2.0, 4.0),
        description="The doses, in standard deviations. They need both signs, and 0 is always added.",
    )
    controls: Count = Field(20, description="How many random directions are steered beside the probe's.")
    max_items: Annotated[int, Field(ge=4)] = Field(100, description="The most held-out items that are steered.")


class TrainingConfig(SettingsGroup):
    """How a LoRA adapter is trained."""

    rank: Count = Field(8, description="The rank of the LoRA adapter.")
    first_layer: Annotated[float, Field(ge=0, lt=1)] = Field(
        0.0, description="The adapter starts at this share of the model's depth."
    )
    learning_rate: Positive = Field(3e-4, description="The highest learning rate.")
    batch: Count = Field(8, description="How many examples one training step takes.")
    epochs: Count = Field(1, description="How often a fine-tune goes through its examples.")


class SandboxConfig(SettingsGroup):
    """The limits on model-written code."""

    seconds: Positive = Field(20.0, description="How long one program may run.")
    memory_mb: Annotated[int, Field(ge=64)] = Field(
        2048, description="The most memory for all of a program's processes, in MB."
    )
    processes: Count = Field(64, description="The most processes that a program may have.")
    output_mb: Count = Field(16, description="The most output, and the largest file, in MB.")
    unsafe_off: bool = Field(
        False,
        description="Run the code without a sandbox, where it can reach your files and network. This is never read "
        "back from a run.",
    )
