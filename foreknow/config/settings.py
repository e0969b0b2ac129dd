"""A whole config, read from a preset, a YAML file or a mapping."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import yaml
from pydantic import Field, ValidationError, model_validator

from foreknow.config.sections import (
    AttemptConfig,
    CausalConfig,
    ContractConfig,
    ControlsConfig,
    Count,
    EndpointConfig,
    ProbeConfig,
    Prompt,
    SandboxConfig,
    Section,
    SteerConfig,
)
from foreknow.config.studies import (
    AgentConfig,
    AwarenessConfig,
    FamiliarityConfig,
    FrontierConfig,
    KnowRLConfig,
    MetacognitionConfig,
    NeurofeedbackConfig,
    SequencesConfig,
    TrainingConfig,
)
from foreknow.errors import ForeknowError, first_line, suggest

PRESETS = Path(__file__).parents[1] / "configs"
Experiment = Literal[
    "main",
    "confidence",
    "contracts",
    "agent",
    "self-awareness",
    "knowrl",
    "metacognition",
    "familiarity",
    "neurofeedback",
    "frontier",
]
_PATHS = (
    "task",
    "model",
    "selfaware",
    "awareness.data",
    "knowrl.seed_tasks",
    "metacognition.base_model",
    "frontier.large",
)
_HOSTED = ("confidence", "contracts", "agent")


class Config(Section):
    experiment: Experiment = "main"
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
    endpoint: EndpointConfig = EndpointConfig()
    sequences: SequencesConfig = SequencesConfig()
    agent: AgentConfig = AgentConfig()
    training: TrainingConfig = TrainingConfig()
    awareness: AwarenessConfig = AwarenessConfig()
    knowrl: KnowRLConfig = KnowRLConfig()
    metacognition: MetacognitionConfig = MetacognitionConfig()
    familiarity: FamiliarityConfig = FamiliarityConfig()
    neurofeedback: NeurofeedbackConfig = NeurofeedbackConfig()
    frontier: FrontierConfig = FrontierConfig()
    selfaware: str | None = None
    prompts: dict[str, Prompt] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _coherent(self) -> "Config":
        for name in self.prompts:
            known = sorted(path.stem for path in (PRESETS / "prompts").glob("*.yaml"))
            if name not in known:
                raise ValueError(f"prompts: unknown key {name!r}. {suggest(name, known)}")
        if self.endpoint.url and self.experiment not in _HOSTED:
            raise ValueError(f"an endpoint gives no activations. Use it with the presets {', '.join(_HOSTED)}")
        if self.endpoint.url and "model" not in self.model_fields_set:
            raise ValueError("an endpoint needs the name of the model that it serves. Give it with --model")
        if set(self.baselines) - {"p_true"} and self.attempt.samples < 2:
            raise ValueError("self_consistency and semantic_entropy need attempt.samples of 2 or more")
        return self

    @property
    def is_main_job(self) -> bool:
        """Whether the run holds all that `probe`, `steer` and the later commands need."""
        return self.experiment in ("main", "confidence") and not self.endpoint.url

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
        if path.parent != PRESETS:
            _resolve_paths(data, path.parent)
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


def _resolve_paths(data: dict[str, Any], folder: Path) -> None:
    """A file that a config names is looked for beside it first."""

    def beside(name: Any) -> Any:
        if isinstance(name, list):
            return [beside(one) for one in name]
        return str(folder / name) if isinstance(name, str) and (folder / name).exists() else name

    for path in _PATHS:
        section, _, key = path.rpartition(".")
        holder = data.get(section) if section else data
        if isinstance(holder, dict) and key in holder:
            holder[key] = beside(holder[key])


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
