"""Commands and their flags. A flag with the name of a config key overrides that key."""

import argparse
import re
import textwrap
from collections.abc import Callable
from functools import cache
from pathlib import Path

from foreknow import __version__

Parser = argparse.ArgumentParser
AddCommand = Callable[..., Parser]
"""Adds a command, given its name and summary, and returns its parser. With `folder=True` it takes a run folder."""


def _shard(text: str) -> tuple[int, int]:
    if not (match := re.fullmatch(r"(\d+)/(\d+)", text)):
        raise argparse.ArgumentTypeError("write a shard as i/n, such as 1/4")
    return int(match[1]), int(match[2])


def _price(text: str) -> tuple[str, float]:
    model, _, price = text.rpartition("=")
    try:
        return model, float(price)
    except ValueError:
        raise argparse.ArgumentTypeError("write a cost as MODEL=PRICE, such as small=0.002") from None


def _scale(text: str) -> tuple[str, float]:
    column, _, top = text.rpartition("=")
    try:
        return column, float(re.sub(r"^0(-|:|\.\.| to )", "", top))
    except ValueError:
        raise argparse.ArgumentTypeError("write the top of a scale, such as 10 or confidence=100") from None


@cache
def _presets() -> str:
    """List the presets for `--help`, each with the first sentence of its file."""
    lines = ["presets, for `foreknow run NAME`:"]
    for file in sorted((Path(__file__).parents[1] / "configs").glob("*.yaml"), key=lambda file: file.stem):
        comment = file.read_text(encoding="utf-8").splitlines()[0].removeprefix("# ")
        summary = re.split(r"(?<=\.) ", comment)[0]
        lines += textwrap.wrap(summary, 78, initial_indent=f"  {file.stem:<24} ", subsequent_indent=" " * 27)
    return "\n".join(lines)


def _any_setting(parser: Parser) -> None:
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="any setting, such as steer.controls=40 or 'steer.doses=[-8, 8]'; repeatable",
    )


def _hardware(parser: Parser) -> None:
    _any_setting(parser)
    parser.add_argument("--device", help="auto, cpu, cuda, cuda:1 or mps")
    parser.add_argument("--dtype", help="auto, float32, bfloat16, float16 or 4bit")
    parser.add_argument("--device-map", help="spread the model over several cards: auto or balanced")
    parser.add_argument(
        "--no-chat-template", action="store_true", help="prompt a base model as one, though it ships a chat template"
    )
    parser.add_argument("--backend", help="hooks, nnsight or transformer-lens")
    parser.add_argument("--batch-tokens", type=int, metavar="N", help="the most prompt tokens in one batch")


def _columns(parser: Parser) -> None:
    parser.add_argument("--question", metavar="COL", help="the column of questions")
    parser.add_argument("--answer", metavar="COL", help="the column of accepted answers")
    parser.add_argument("--passage", metavar="COL", help="the column to show before each question")
    parser.add_argument("--ignore", metavar="COL", action="append", help="a column to leave out; repeatable")
    parser.add_argument("--encoding", help="the file's encoding, if it is not Unicode")


def _grading(parser: Parser, required: bool = False) -> None:
    names = "auto, exact, lenient, numeric, choice, tests, judge, or file.py:function"
    parser.add_argument("--grader", metavar="NAME", required=required, help=names)
    parser.add_argument("--judge", metavar="MODEL", help="the model for --grader judge")
    _no_sandbox(parser)


def _no_sandbox(parser: Parser) -> None:
    parser.add_argument(
        "--unsafe-no-sandbox", action="store_true", help="let model-written code reach your files and network"
    )


def _job(parser: Parser) -> None:
    parser.add_argument(
        "config", nargs="?", metavar="CONFIG_OR_PRESET", help="a preset, a YAML file or your own FILE.py"
    )
    parser.add_argument("--out", required=True, metavar="DIR", type=Path, help="the run folder; a rerun resumes")
    parser.add_argument("--limit", type=int, metavar="N", help="use a seeded random sample of N items")
    parser.add_argument("--seed", type=int, metavar="S")
    parser.add_argument("--style", help="auto, short, choice, likelihood, reasoning or code")
    _columns(parser)
    _grading(parser)
    _hardware(parser)
    parser.add_argument(
        "--server", metavar="URL", help="a vLLM or llama.cpp that writes the answers, or vllm to start one"
    )


def build_parser() -> Parser:
    """Build the parser of all the commands, in the order in which `--help` lists them."""
    root = Parser(
        prog="foreknow",
        description="Does a language model know, before it answers, whether it will succeed?\nDoes it act on that?",
        epilog=f"{_presets()}\n\nStart with: foreknow run --out runs/first",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    root.add_argument("--version", action="version", version=f"foreknow {__version__}")
    commands = root.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str, folder: bool = False) -> Parser:
        parser = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        if folder:
            parser.add_argument("folder", metavar="DIR", type=Path, help="a run folder")
        return parser

    _add_running(command)
    _add_follow_ups(command)
    _add_comparing(command)
    _add_inspecting(command)
    _add_tables(command)
    _add_gathering(command)
    return root


def _add_running(command: AddCommand) -> None:
    """Add the commands that run experiments."""
    for name, summary in (
        ("run", "the main job, a preset's experiment, or one of your own"),
        ("collect", "the model work alone"),
    ):
        parser = command(name, summary)
        parser.epilog, parser.formatter_class = _presets(), argparse.RawDescriptionHelpFormatter
        parser.add_argument("--model", metavar="M", help="a Hugging Face name or a folder")
        parser.add_argument("--task", metavar="NAME_OR_FILE", help="mixed, a file, a folder or hf:DATASET")
        parser.add_argument("--shard", type=_shard, metavar="i/n", help="collect only share i of n, from 1")
        parser.add_argument("--endpoint", metavar="URL", help="an OpenAI-compatible API that serves --model")
        parser.add_argument("--policy", help="for self-awareness: risk, time, make-me-say or code")
        parser.add_argument("--data", nargs=2, metavar=("HIGH", "LOW"), help="for self-awareness: your own chats")
        parser.add_argument("--selfaware", metavar="FILE", help="SelfAware.json, for knowrl and familiarity")
        _job(parser)
        if name == "run":
            parser.add_argument("--seeds", type=int, metavar="N", help="run N seeds, from --seed on, and pool them")

    parser = command("pool", "the mean over finished runs that differ in their seed alone")
    parser.add_argument("runs", nargs="+", metavar="RUN", type=Path, help="runs, or a folder that --seeds made")
    parser.add_argument("--out", metavar="DIR", type=Path, help="for the pooled result (default: that folder)")


def _add_follow_ups(command: AddCommand) -> None:
    """Add the commands that work on a run of the main job."""
    parser = command("probe", "train probes and compare forecasts, without the model", folder=True)
    parser.add_argument("--device", dest="probe_device", help="where to fit the probes: cpu or cuda")
    parser.add_argument("--label", metavar="COLUMN", help="probe for a column of the task or a stored forecast")
    parser.add_argument("--kind", help="binary, classes or numeric (default: inferred from the label)")
    parser.add_argument("--table", metavar="FILE", help="a table that has the label (default: the run's task)")
    parser.add_argument("--estimator", metavar="CLASS", help="a scikit-learn estimator, such as SVC, as the probe")
    parser.add_argument(
        "--out", metavar="DIR", type=Path, help="for the report, with a NumPy, safetensors or HDF5 file in place of DIR"
    )
    _grading(parser)
    _any_setting(parser)

    def with_model(name: str, summary: str) -> Parser:
        parser = command(name, summary, folder=True)
        parser.add_argument("--model", metavar="M", help="where the run's model is now, if it has moved")
        _hardware(parser)
        return parser

    _no_sandbox(with_model("steer", "whether the model acts on the success direction: a map, then real doses"))

    parser = with_model("controls", "what the probe reads: controls, sites, learning curve, abstention")
    parser.add_argument("--other-model", metavar="M", help="a model whose activations serve as a control")
    parser.add_argument("--embedder", metavar="M", help="the sentence encoder")
    parser.add_argument("--max-error", type=float, metavar="RATE", help="for the abstention threshold")

    parser = command("transfer", "train on one task or topic and score another", folder=True)
    parser.add_argument("others", nargs="*", metavar="DIR", type=Path, help="more runs of the same model")

    parser = with_model("causal", "that test, with ablation, patching, and knowing against saying and doing")
    parser.add_argument("--layers", nargs="+", type=int, metavar="K")
    parser.add_argument("--doses", nargs="+", type=float, metavar="SD")
    parser.add_argument("--position", help="last or from_question")
    parser.add_argument("--max-items", type=int, metavar="N")
    _no_sandbox(parser)

    with_model("profit", "held-out profit of thresholds and closed-loop steering")

    with_model("components", "the heads and MLPs that write and read the direction, and the tokens that it promotes")
    with_model("tokens", "the probe's score through the question and the reply, with AUROC by position")

    parser = with_model("predict", "the chance of success for new questions, as JSONL")
    parser.add_argument("file", metavar="FILE", help="a table with a question column")
    parser.add_argument("--threshold", type=float, metavar="CHANCE", help="abstain below this chance")
    parser.add_argument("--with-answers", action="store_true", help="also answer, in the same pass")
    parser.add_argument("--question", metavar="COL", help="the column of questions")
    parser.add_argument("--passage", metavar="COL", help="the column to show before each question")
    parser.add_argument("--ignore", metavar="COL", action="append", help="a column to leave out; repeatable")
    parser.add_argument("--encoding", help="the file's encoding, if it is not Unicode")

    parser = command("export", "write a direction as a control vector for llama.cpp")
    parser.add_argument("direction", metavar="DIR_OR_FILE", type=Path, help="a run folder or a saved direction")
    parser.add_argument("--out", required=True, metavar="FILE.gguf", type=Path)
    parser.add_argument("--dose", type=float, default=1.0, help="in units of the direction's spread (default: 1)")


def _add_comparing(command: AddCommand) -> None:
    """Add the commands that analyse recorded agents, or several runs together."""
    parser = command("replay", "confidence and probes by step, along recorded agent runs")
    parser.add_argument("logs", nargs="+", metavar="LOG", type=Path, help="SWE-agent .traj files or Inspect logs")
    parser.add_argument("--out", required=True, metavar="DIR", type=Path)
    parser.add_argument("--model", metavar="M", help="the local model that reads them")
    parser.add_argument("--outcomes", metavar="FILE", help="a SWE-bench report, or a table of id and success")
    parser.add_argument("--instances", metavar="FILE", help="SWE-bench records, for the issues' own text")
    parser.add_argument("--captures", metavar="DIR", help="where the Inspect provider's captures are now")
    parser.add_argument("--score", metavar="NAME", help="the scorer that is the outcome")
    parser.add_argument("--config", metavar="FILE", help="settings, as for `run`")
    _hardware(parser)

    parser = command("compare", "models and tasks side by side, with figures and tables for a paper")
    parser.add_argument("runs", nargs="+", metavar="RUN", type=Path, help="runs, Inspect logs or folders of logs")
    parser.add_argument("--score", metavar="NAME", help="the logs' scorer that is the outcome")
    parser.add_argument("--capability", metavar="FILE", help="a table of model and scores (default: success rate)")
    parser.add_argument("--encoding", help="that table's encoding, if it is detected wrongly")
    parser.add_argument("--out", metavar="DIR", type=Path, help="for the plot and table (default: comparison)")
    parser.add_argument("--json", action="store_true")

    parser = command("frontier", "the best single model and the oracle at each cost, and routers between runs")
    parser.add_argument("sources", nargs="+", metavar="FILE_OR_RUNS", help="runs, Inspect logs, or a table of outcomes")
    parser.add_argument(
        "--cost", type=_price, action="append", default=[], metavar="MODEL=PRICE", help="per sample; repeatable"
    )
    parser.add_argument("--models", nargs="+", default=[], metavar="NAME", help="use only these models, or columns")
    parser.add_argument("--score", metavar="NAME", help="the logs' scorer that is the outcome")
    parser.add_argument("--encoding", help="the file's encoding, if it is not Unicode")
    parser.add_argument("--out", metavar="DIR", type=Path, help="write the report, figures and tables here")
    parser.add_argument("--json", action="store_true")


def _add_inspecting(command: AddCommand) -> None:
    """Add the commands that show the state of a run or of a model."""
    command("report", "write report.html and the figures again", folder=True)
    command("status", "show how far a run has come, and any damage", folder=True)
    parser = command("prompts", "show the exact text of every prompt that a run sent, as JSONL", folder=True)
    parser.add_argument("--stage", metavar="NAME", help="only this stage's, as `status` names them")
    parser.add_argument("--text", action="store_true", help="as plain text, for reading")

    parser = command("check", "tell in about a minute whether a model can be trusted here")
    parser.add_argument("model", metavar="MODEL", help="a Hugging Face name or a folder")
    parser.add_argument("--task", metavar="NAME_OR_FILE", help="the task to try, and to estimate the costs for")
    parser.add_argument("--limit", type=int, metavar="N", help="estimate the costs for N items")
    parser.add_argument("--style", help="auto, short, choice, likelihood, reasoning or code")
    parser.add_argument("--json", action="store_true", help="print the findings and their figures as JSON")
    _columns(parser)
    _hardware(parser)


def _add_tables(command: AddCommand) -> None:
    """Add the commands that work on a user's table, without a run."""
    parser = command("items", "show a task as it was read, as JSONL")
    parser.add_argument("file", metavar="FILE")
    _columns(parser)

    parser = command("grade", "add `success` to rows of question, answers and response")
    parser.add_argument("file", metavar="FILE")
    _columns(parser)
    _grading(parser, required=True)
    _any_setting(parser)

    parser = command("score", "score every numeric column of a table as a forecast")
    parser.add_argument("file", metavar="FILE")
    parser.add_argument("--outcome", metavar="COL", help="not needed for pairs of MODEL_confidence and MODEL_correct")
    parser.add_argument("--by", metavar="COL", help="score each value of this column, such as each model, by itself")
    parser.add_argument("--forecasts", nargs="+", default=[], metavar="COL", help="score only these columns")
    parser.add_argument(
        "--scale", type=_scale, action="append", default=[], metavar="[COL=]TOP", help="confidence runs from 0 to TOP"
    )
    parser.add_argument("--positive", metavar="VALUE", help="the outcome that counts as success")
    parser.add_argument("--group", metavar="COL", help="rows that are not independent share a value here")
    parser.add_argument("--topic", metavar="COL")
    for timing in ("before", "after"):
        parser.add_argument(f"--{timing}", nargs="+", default=[], metavar="COL", help=f"made {timing} the attempt")
    parser.add_argument("--encoding", help="the file's encoding, if it is not Unicode")
    parser.add_argument("--json", action="store_true")


def _add_gathering(command: AddCommand) -> None:
    """Add the commands that bring together work from other harnesses or machines."""
    parser = command("import", "make a run from Inspect logs or lm-eval samples")
    parser.add_argument("logs", nargs="+", metavar="LOG", type=Path)
    parser.add_argument("--out", required=True, metavar="DIR", type=Path)
    parser.add_argument("--score", metavar="NAME", help="the scorer or metric that is the outcome")
    parser.add_argument("--filter", metavar="NAME", help="the lm-eval filter to read")

    parser = command("merge", "put the shards of a run together")
    parser.add_argument("shards", nargs="+", metavar="DIR", type=Path, help="the --out folders of the shards")
    parser.add_argument("--out", metavar="DIR", type=Path, help="the merged run (default: the first DIR)")

    parser = command("grid", "run every model on every task, on a Ray cluster")
    parser.add_argument("--model", dest="models", action="extend", nargs="+", metavar="M")
    parser.add_argument("--task", dest="tasks", action="extend", nargs="+", metavar="NAME_OR_FILE")
    parser.add_argument("--address", help="an existing cluster (default: start a local one)")
    parser.add_argument("--cpus", type=int, metavar="N", help="CPUs for each run")
    parser.add_argument("--gpus", type=float, metavar="N", help="GPUs for each run (default: 1, if there are any)")
    _job(parser)
