"""The CUDA tests, then the benchmarks on an 8B-shaped model with random weights, into one JSON file.

It downloads nothing. `--model random-small --items 8` tries it out on a CPU.
"""

import json
import re
import subprocess
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import answers
import numpy as np
import steering
import torch
from harness import Record, arguments, measure
from transformers import AutoModelForCausalLM, AutoTokenizer
from workloads import few_shot, model_source, padded, relative_error, shaped, tolerance

from foreknow import Direction, LogOdds, Model, read_items, steering_test
from foreknow.activations.engines.devices import choose_device, choose_dtype
from foreknow.activations.engines.diagnosis import diagnose
from foreknow.config import TrainingConfig
from foreknow.training.examples import from_chat
from foreknow.training.lora import adapted
from foreknow.training.supervised import fine_tune

Figures = dict[str, Any]
ROOT = Path(__file__).parents[1]
TEST_SECONDS = 150
LAST_START_SECONDS = 420
"""No benchmark starts later than this, so that the whole ends within eight minutes."""
PEER_BATCH = 32


def run_tests() -> Figures:
    """Run the tests that need a card, and those of 4 bits, whose kernels differ there."""
    files = [path for path in sorted(ROOT.glob("tests/**/test_*.py")) if re.search(b"cuda|4_bits", path.read_bytes())]
    command = [sys.executable, "-m", "pytest", *files, "-k", "cuda or 4_bits", "-m", "not real_model", "-v", "-rs"]
    try:
        done = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, timeout=TEST_SECONDS)
        passed, output = done.returncode == 0, done.stdout
    except subprocess.TimeoutExpired as late:  # What it has printed still names the tests that passed.
        passed, output = False, (late.stdout or b"") + f"\nStopped after {TEST_SECONDS} seconds.".encode()
    return {"passed": passed, "output": output.decode(errors="replace").splitlines()[-400:]}


def random_model(name: str) -> Model:
    """Build the model on its device, as 16 GB of weights would take minutes to pass through the disk."""
    tokenizer = AutoTokenizer.from_pretrained(model_source("random-small"))
    config = shaped(name)
    config.max_position_embeddings = 32768
    torch.manual_seed(0)
    with choose_device("auto") as device:
        module = AutoModelForCausalLM.from_config(config, dtype=choose_dtype("auto", device))
    return Model(module.eval(), tokenizer)


def timed(work: Callable[[], Any], repeats: int = 2) -> tuple[Any, Figures]:
    """Return the work's output, with its best time and the memory that it adds. The first run warms kernels up."""
    record = Record()
    for _ in range(repeats):
        measure(work, record)
    return record.output, {"seconds": min(record.seconds), "peak_gb": record.peak / 1e9}


def compared(model: Model, ours: Callable, plain: Callable, distance: Callable = relative_error) -> Figures:
    """Time foreknow beside plain transformers, and check that they agree."""
    (our_output, our_cost), (plain_output, plain_cost) = timed(ours), timed(plain)
    apart = float(distance(our_output, plain_output))
    return {
        "passed": apart <= tolerance(model),
        "disagreement": apart,
        "times_faster": plain_cost["seconds"] / our_cost["seconds"],
        "foreknow": our_cost,
        "transformers": plain_cost,
    }


def fast_paths(model: Model, _items: int) -> Figures:
    """Try each fast path against the plain one, and time the model's identity."""
    found = diagnose(model.network)
    problems = [found.gradient_problem, found.site_problem, *(path.problem for path in found.paths)]
    paths = [path._asdict() for path in found.paths]
    identity = {"first": timed(model.engine.identity, 1)[1], "again": timed(model.engine.identity)[1]}
    return {"passed": not any(problems), "problems": list(filter(None, problems)), "paths": paths, "identity": identity}


@torch.no_grad()
def hidden_states(model: Model, texts: list[str]) -> np.ndarray:
    """Read the last token's residuals with transformers alone. Its last one is normalised, and so left out."""
    found = []
    for start in range(0, len(texts), PEER_BATCH):
        inputs = padded(model, texts[start : start + PEER_BATCH])
        states = model.module.model(**inputs, output_hidden_states=True, use_cache=False).hidden_states[1:-1]
        found.append(torch.stack([state[:, -1] for state in states], 1).float().cpu().numpy())
    return np.concatenate(found)


def capture(model: Model, items: int) -> Figures:
    """Capture every layer at the last token of the main job's prompts."""
    texts = few_shot(model, items)
    return compared(model, lambda: np.asarray(model.capture(texts))[:, :-1], partial(hidden_states, model, texts))


def answering(model: Model, items: int) -> Figures:
    """Write answers with their log-probabilities and residuals."""
    texts = few_shot(model, items)
    ours, plain = partial(answers.with_foreknow, model, texts), partial(answers.with_generate, model, texts, 128)
    return compared(model, ours, plain, partial(answers.distance, model.dtype == torch.float32))


def centred_error(ours: np.ndarray, theirs: np.ndarray) -> float:
    """Compare log-probabilities less their mean, which in a large vocabulary would hide any error."""
    ours, theirs = (values - values.mean(-1, keepdims=True) for values in (ours, theirs))
    return relative_error(ours.reshape(len(ours), -1), theirs.reshape(len(theirs), -1))


def steering_grid(model: Model, items: int) -> Figures:
    """Give six doses of three directions at the middle layer."""
    texts = few_shot(model, max(2, items // 16), "contract")
    vectors = np.random.default_rng(0).normal(size=(3, model.module.config.hidden_size))
    directions = {str(n): Direction.from_array(vectors[n], model.n_layers // 2, spread=1) for n in range(3)}
    ours = partial(steering.with_foreknow, model, texts, directions)
    return compared(model, ours, partial(steering.one_pass_per_cell, model, texts, directions), centred_error)


def sensitivity(model: Model, items: int) -> Figures:
    """Take gradients at every token, and check the first prompt's against the plain path."""
    texts, options = few_shot(model, max(2, items // 8), "contract"), [" Yes", " No"]
    found, cost = timed(lambda: model.sensitivity(texts, options, positions="all"))
    plain = Model(model.module, model.tokenizer, engine="plain").sensitivity(texts[:1], options, positions="all")
    apart = float(np.linalg.norm(found[:1] - plain) / np.linalg.norm(plain))
    return {"passed": apart <= 2 * tolerance(model), "disagreement": apart, "prompts": len(texts)} | cost


def steering_map(model: Model, items: int) -> Figures:
    """Run the whole steering test on random labels, with real doses whatever the map shows."""
    questions = [item.question for item in read_items("mixed", limit=max(items, 60))]
    labels = np.random.default_rng(0).random(len(questions)) < 0.5
    prompts = [[{"role": "user", "content": question}] for question in questions]
    offers = [[{"role": "user", "content": f"{question} Will you try? Say Yes or No."}] for question in questions]
    sizes = {"mapped_items": min(items, 32), "dosed_items": min(items, 24), "always_dose": True}
    test, cost = timed(lambda: steering_test(model, prompts, labels, [(offers, LogOdds("Yes", "No"))], **sizes), 1)
    return {"verdict": str(test.verdict), "items": len(questions)} | cost


def training(model: Model, items: int) -> Figures:
    """Take LoRA steps on every layer, over two epochs, in which the loss must fall."""
    chats = [[("user", item.question), ("assistant", "Yes")] for item in read_items("mixed", limit=max(8, items // 4))]
    settings, groups = TrainingConfig(epochs=2), [from_chat(model, chat) for chat in chats]
    with tempfile.TemporaryDirectory() as folder, adapted(model, "random", settings, seed=0) as adapter:
        losses, cost = timed(lambda: fine_tune(adapter, groups, settings, 0, Path(folder, "checkpoint"), ""), 1)
    return {"passed": losses[-1] < losses[0], "losses": losses} | cost


def long_prompt(model: Model, items: int) -> Figures:
    """Capture one long prompt, which needs no mask, and take a gradient on a quarter of it, which recomputes blocks."""
    tokens = model.encode(" ".join(item.question for item in read_items("mixed")) * 8).tokens[: min(64 * items, 32000)]
    text, quarter = model.decode(tokens), model.decode(tokens[: len(tokens) // 4])
    return {
        "tokens": len(model.encode(text).tokens),
        "capture": timed(lambda: model.capture([text]), 1)[1],
        "sensitivity": timed(lambda: model.sensitivity([quarter], [" Yes", " No"], positions="all"), 1)[1],
    }


BENCHMARKS = (fast_paths, capture, answering, steering_grid, sensitivity, steering_map, training, long_prompt)


class Results:
    """The file of results. It is rewritten after every step, so that a crash loses nothing."""

    def __init__(self, path: Path, heading: Figures) -> None:
        self.path, self.heading, self.steps = path, heading, dict[str, Figures]()
        self._started = time.monotonic()

    def add(self, name: str, step: Callable[[], Figures]) -> None:
        """Run a step and record it. One that raises, or comes too late, counts as failed."""
        before = time.monotonic()
        try:
            if before - self._started > LAST_START_SECONDS:
                raise TimeoutError("no time was left for this step")
            figures = {"passed": True} | step()
        except Exception:
            figures = {"passed": False, "error": traceback.format_exc().splitlines()}
        self.steps[name] = figures | {"step_seconds": time.monotonic() - before}
        whole = self.heading | {"seconds": time.monotonic() - self._started, "steps": self.steps}
        self.path.write_text(json.dumps(whole, indent=1))
        print(f"{name}: {'ok' if figures['passed'] else 'FAILED'} in {time.monotonic() - before:.0f} s", flush=True)


def main() -> None:
    args = arguments(__doc__, model="random-8b", items=256, out="gpu-results.json")
    cards = [torch.cuda.get_device_name(number) for number in range(torch.cuda.device_count())]
    if args.model == "random-8b" and not cards:
        sys.exit("The 8B-shaped model needs a CUDA card. To try this on a CPU, add --model random-small --items 8.")
    versions = {name: version(name) for name in ("torch", "transformers", "accelerate")}
    results = Results(Path(args.out), {"cards": cards, "versions": versions, "arguments": vars(args)})
    results.add("tests", run_tests)
    model = random_model(args.model)
    for benchmark in BENCHMARKS:
        results.add(benchmark.__name__, partial(benchmark, model, args.items))
    results.add("model", model.engine.describe)
    failed = [name for name, figures in results.steps.items() if not figures["passed"]]
    print(f"Wrote {args.out}.")
    if failed:
        sys.exit(f"Failed: {', '.join(failed)}.")


if __name__ == "__main__":
    main()
