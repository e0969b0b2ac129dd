"""Typed settings for a run, read from YAML."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

import yaml
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, model_validator

from foreknow.errors import ForeknowError, first_line, suggest

PRESETS = Path(__file__).parent / "configs"
Style = Literal["short", "choice", "likelihood", "reasoning", "code"]
PromptName = Literal[
    "short",
    "choice",
    "reasoning",
    "code",
    "confidence",
    "contract",
    "labelled_contract",
    "rating",
    "unrelated",
    "p_true",
    "judge",
]
Scaling = Literal["standard", "global"]
Count = Annotated[int, Field(ge=1)]
Positive = Annotated[float, Field(gt=0)]


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        for key in data if isinstance(data, Mapping) else ():
            if key not in cls.model_fields:
                raise ValueError(f"unknown key {key!r}. {suggest(str(key), cls.model_fields)}")
        return data


class Prompt(_Section):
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
        def fill(text: str, values: Mapping[str, str]) -> str:
            # One pass and no str.format: braces in a question stay text.
            return re.sub(r"\{(\w+)\}", lambda match: values.get(match[1], match[0]), text)

        turns = [("system", fill(self.instruction, fields))] if self.instruction else []
        for example in self.examples:
            turns += [("user", fill(self.template, fields | example)), ("assistant", fill(example["reply"], fields))]
        return [*turns, ("user", fill(self.template, fields))]


class AttemptConfig(_Section):
    style: Literal["auto"] | Style = "auto"
    max_new_tokens: Count | None = None
    temperature: Annotated[float, Field(ge=0)] = 0.0
    samples: Count = 1
    thinking: bool = False
    capture: tuple[Literal["during", "after"], ...] = ()
    during_tokens: Count = 16

    @model_validator(mode="after")
    def _coherent(self) -> "AttemptConfig":
        if self.samples > 1 and self.temperature == 0:
            raise ValueError("several samples at temperature 0 would be identical. Set a temperature above 0")
        if self.style == "likelihood" and (self.temperature or self.capture or self.thinking):
            raise ValueError("likelihood writes no text. Remove temperature, capture and thinking")
        return self


class ContractConfig(_Section):
    reward: Positive = 1.0
    penalty: Annotated[float, Field(ge=0)] = 1.0


class ProbeConfig(_Section):
    folds: Annotated[int, Field(ge=3, le=10)] = 5
    c_values: Annotated[tuple[Positive, ...], Field(min_length=1)] = (1e-4, 1e-3, 1e-2, 1e-1, 1.0)
    scalings: Annotated[tuple[Scaling, ...], Field(min_length=1)] = ("standard", "global")
    min_class: Annotated[int, Field(ge=3)] = 10
    device: str = "cpu"


def _both_signs(doses: tuple[float, ...]) -> tuple[float, ...]:
    if not doses or not min(doses) < 0 < max(doses):
        raise ValueError("give doses of both signs, such as [-2, 0, 2]")
    return tuple(sorted({*doses, 0.0}))


Doses = Annotated[tuple[float, ...], AfterValidator(_both_signs)]


class SteerConfig(_Section):
    doses: Doses = (-4.0, -2.0, -1.0, 0.0, 1.0, 2.0, 4.0)
    controls: Count = 20
    max_items: Annotated[int, Field(ge=4)] = 100


class ControlsConfig(_Section):
    other_model: str | None = None
    embedder: str = "sentence-transformers/all-MiniLM-L6-v2"
    shuffles: Count = 5
    max_error: Annotated[float, Field(gt=0, lt=1)] = 0.4


class CausalConfig(_Section):
    layers: tuple[Annotated[int, Field(ge=0)], ...] | None = None
    position: Literal["last", "from_question"] = "last"
    doses: Doses = (-4.0, -2.0, 0.0, 2.0, 4.0)
    controls: Annotated[int, Field(ge=20)] = 20
    max_items: Annotated[int, Field(ge=8)] = 40


class SandboxConfig(_Section):
    seconds: Positive = 20.0
    memory_mb: Annotated[int, Field(ge=64)] = 2048
    processes: Count = 64
    output_mb: Count = 16
    unsafe_off: bool = False


class Config(_Section):
    model: str = "HuggingFaceTB/SmolLM2-360M-Instruct"
    revision: str | None = None
    device: str = "auto"
    dtype: Literal["auto", "float32", "bfloat16", "float16"] = "auto"
    device_map: str | dict[str, int | str] | None = None
    backend: Literal["hooks", "nnsight", "transformer-lens"] = "hooks"
    engine: Literal["tuned", "plain"] = "tuned"
    batch_tokens: Count | None = None
    part_size: Count | None = None
    task: str = "mixed"
    question: str | None = None
    answer: str | None = None
    encoding: str | None = None
    limit: Count | None = None
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    grader: str = "auto"
    judge: str | None = None
    baselines: tuple[Literal["p_true", "self_consistency", "semantic_entropy"], ...] = ()
    entailment_model: str = "facebook/bart-large-mnli"
    attempt: AttemptConfig = AttemptConfig()
    contract: ContractConfig = ContractConfig()
    probe: ProbeConfig = ProbeConfig()
    steer: SteerConfig = SteerConfig()
    controls: ControlsConfig = ControlsConfig()
    causal: CausalConfig = CausalConfig()
    sandbox: SandboxConfig = SandboxConfig()
    prompts: dict[str, Prompt] = {}

    @model_validator(mode="after")
    def _coherent(self) -> "Config":
        for name in self.prompts:
            if name not in get_args(PromptName):
                raise ValueError(f"prompts: unknown key {name!r}. {suggest(name, get_args(PromptName))}")
        if set(self.baselines) - {"p_true"} and self.attempt.samples < 2:
            raise ValueError("self_consistency and semantic_entropy need attempt.samples of 2 or more")
        return self

    def prompt(self, name: str) -> Prompt:
        """The packaged prompt, with the fields that this config overrides."""
        packaged = _read_yaml(PRESETS / "prompts" / f"{name}.yaml")
        mine = self.prompts[name].model_dump(exclude_unset=True) if name in self.prompts else {}
        return Prompt.model_validate(packaged | mine)

    def to_json(self) -> dict[str, Any]:
        prompts = {name: self.prompt(name).model_dump(mode="json") for name in self.prompts}
        return self.model_dump(mode="json") | {"prompts": prompts}


def load_config(source: str | Path | Mapping[str, Any] | Config | None = None, **overrides: Any) -> Config:
    """Read a preset, a YAML file or a mapping. Overrides that are None are ignored; sections are merged."""
    where = "the settings"
    if isinstance(source, Config):
        data = source.to_json()
    elif isinstance(source, str | Path):
        path = _find(str(source))
        data, where = _read_yaml(path), str(source)
        for key in ("task", "model"):
            beside = path.parent / str(data.get(key))
            if key in data and path.parent != PRESETS and beside.exists():
                data[key] = str(beside)
    else:
        data = dict(source or {})
    for key, value in overrides.items():
        if isinstance(value, Mapping) and isinstance(data.get(key), Mapping):
            data[key] = {**data[key], **value}
        elif value is not None:
            data[key] = value
    try:
        return Config.model_validate(data)
    except ValidationError as error:
        problems = [
            f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}".replace("Value error, ", "").lstrip(": ")
            for problem in error.errors()
        ]
        raise ForeknowError(f"In {where}: " + "; ".join(problems)) from None


def _find(name: str) -> Path:
    presets = {path.stem: path for path in sorted(PRESETS.glob("*.yaml"))}
    if Path(name).is_file():
        return Path(name)
    if name in presets:
        return presets[name]
    raise ForeknowError(f"{name!r} is neither a config file nor a preset. {suggest(name, presets)}")


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        keys = [key.value for key, _ in node.value]
        for key in keys:
            if keys.count(key) > 1:
                raise yaml.YAMLError(f"the key {key!r} appears twice")
        return super().construct_mapping(node, deep)


def _read_yaml(path: Path) -> dict[str, Any]:
    try:
        data = yaml.load(path.read_bytes(), _Loader)
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        problem = f"{getattr(error, 'problem', '')} on line {mark.line + 1}" if mark else first_line(error)
        raise ForeknowError(f"{path} is not valid YAML: {problem}. Correct it and save as UTF-8.") from None
    if not isinstance(data, dict | None):
        raise ForeknowError(f"{path} must hold `key: value` settings. To run a task file, use --task {path}.")
    return data or {}
