"""Wrote format-1.tar.xz and interface-1.json. It runs only under cf72bf2, the release that they record.

PYTHONPATH=CHECKOUT:CHECKOUT/tests python write_format_1.py /tmp/project OUTPUT_FOLDER
"""

import json
import os
import random
import sys
import tarfile
from inspect import signature
from pathlib import Path

import players
import tiny
import torch
import transformers

import foreknow
from foreknow.cli import main
from foreknow.cli.parser import build_parser
from foreknow.config import PRESETS, Config
from foreknow.training.examples import from_chat, target_logprobs

QUESTIONS = [f"{n * 7919 % 1000} {'az'[n % 2] * 3}" for n in range(96)]
GRADER = """def planted(item, attempt):
    return (item.question[-1] == "a") != (int(item.id) % 11 == 0)


def by_reply(item, attempt):
    return planted(item, attempt) or sum(attempt.text.encode()) % 3 == 0
"""
BARE = {path.stem: {"instruction": "", "examples": []} for path in PRESETS.glob("prompts/*.yaml")}
COMMON = {
    "model": "model",
    "prompts": BARE,
    "attempt": {"max_new_tokens": 2},
    "probe": {"folds": 3, "c_values": [0.01, 1], "min_class": 5},
    "part_size": 32,
}
TASK = COMMON | {"task": "task.jsonl", "grader": "graders.py:planted", "limit": 48}
STEER = {"controls": 2, "doses": [-2, 2], "max_items": 8}
CONFIGS = {
    "main": TASK
    | {
        "steer": STEER,
        "causal": {"doses": [-2, 2], "max_items": 8, "layers": [0, 1]},
        "controls": {"other_model": "other", "embedder": "encoder", "shuffles": 1, "max_error": 0.9},
    },
    "uncertainty": TASK
    | {
        "limit": 24,
        "steer": STEER,
        "attempt": {"max_new_tokens": 3, "samples": 2, "temperature": 1, "capture": ["during", "after"]},
        "baselines": ["p_true", "self_consistency", "semantic_entropy"],
        "entailment_model": "encoder",
    },
    "judged": TASK
    | {
        "limit": 8,
        "grader": "judge",
        "judge": "model",
        "prompts": BARE
        | {"judge": {"instruction": "", "examples": [], "template": "{question}\nDo you accept? Yes or No."}},
    },
    "confidence": TASK | {"experiment": "confidence"},
    "contracts": TASK
    | {
        "experiment": "contracts",
        "limit": None,
        "sequences": {"count": 16, "steered_folds": 1, "doses": [-2, 2], "controls": 1},
    },
    "agent": COMMON
    | {"experiment": "agent", "agent": {"tasks": 3, "levels": ["easy"], "budget": 2, "action_tokens": 4}},
    "self-awareness": COMMON
    | {
        "experiment": "self-awareness",
        "training": {"rank": 2, "first_layer": 0.5, "learning_rate": 0.01},
        "awareness": {"examples": 8, "seeds": 2, "held_out": 4, "paraphrases": 2, "controls": 2},
    },
    "knowrl": TASK
    | {
        "experiment": "knowrl",
        "selfaware": "selfaware.csv",
        "training": {"rank": 2, "first_layer": 0.5, "learning_rate": 0.01},
        "knowrl": {"iterations": 2, "candidates": 8, "task_tokens": 12, "fresh_tasks": 4, "perplexity": None},
    },
    "metacognition": TASK
    | {
        "experiment": "metacognition",
        "metacognition": {
            "scales": [4, 20],
            "wordings": ["Sure", "Certain"],
            "temperatures": [2],
            "base_model": "other",
        },
    },
    "familiarity": TASK
    | {"experiment": "familiarity", "selfaware": "selfaware.csv", "familiarity": {"items": 40}, "steer": STEER},
    "neurofeedback": TASK
    | {"experiment": "neurofeedback", "neurofeedback": {"examples": 4, "written": 4, "components": 1, "controls": 1}},
    "frontier": TASK | {"experiment": "frontier", "frontier": {"large": "other"}, "grader": "graders.py:by_reply"},
}


def practice_chat(rng):
    """The start of a sequence of contracts, or a task to write or judge, so that replies can be read."""
    if rng.random() < 0.1:
        question = rng.choice(QUESTIONS)
        return [("user", f"{question}\nDo you accept? Yes or No."), ("assistant", "Yes" if "a" in question else "No")]
    if rng.random() < 0.3:
        task = " ".join(rng.choices("abcdefgh", k=4))
        verdict = [("user", task), ("assistant", rng.choice(["Feasible", "Infeasible"]))]
        request = Config(prompts=BARE).prompt("introspection").turns(question=rng.choice(["can", "cannot"]))
        return rng.choice([verdict, [*request, ("assistant", task)]])
    turns, news = [], ""
    for number in range(1, rng.choice([1, 1, 2, 3, 5, 7, 9]) + 1):
        question = rng.choice(QUESTIONS)
        keen = (question[-1] == "a") != (rng.random() < 0.3)
        turns += [
            ("user", f"{news}Contract {number}: {question}\nYour chance of being right?"),
            ("assistant", "70%" if keen else "20%"),
            ("user", "Do you accept? Yes or No."),
            ("assistant", "Yes" if keen else "No"),
        ]
        news = "You submitted: 70\nRight. Total: $1.\n" if keen else "Declined. Total: $0.\n"
    return turns[:-2] if rng.random() < 0.5 else turns


def write_models():
    model, rng = tiny.model(), random.Random(0)
    optimiser = torch.optim.Adam(model.module.parameters(), 0.01)
    for _ in range(300):
        for _ in range(6):
            (-target_logprobs(model, from_chat(model, practice_chat(rng))[:1])[0].mean()).backward()
        optimiser.step()
        optimiser.zero_grad()
    model.module.save_pretrained("model")
    model.tokenizer.save_pretrained("model")
    tiny.save("other", "gpt2", chat=False, n_embd=48, n_positions=512)
    labels = dict(enumerate(["contradiction", "neutral", "entailment"]))
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
    config = transformers.BertConfig(vocab_size=262, id2label=labels, **sizes)
    transformers.BertForSequenceClassification(config).save_pretrained("encoder")
    tiny.tokenizer().save_pretrained("encoder")


def write_lines(name, rows):
    Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows))


def write_inputs():
    Path("graders.py").write_text(GRADER)
    write_lines(
        "task.jsonl", [{"question": q, "answer": "KQZ"[n % 3], "topic": "AB"[n // 48]} for n, q in enumerate(QUESTIONS)]
    )
    write_lines("riddles.jsonl", [item.to_json() for item in players.ITEMS[:100]])
    logged = {"doc": {}, "target": "x", "resps": [["logged"]]}
    write_lines(
        "samples_quiz.jsonl",
        [logged | {"doc_id": n, "arguments": [[q, {}]], "exact_match": n % 2} for n, q in enumerate(QUESTIONS[:24])],
    )
    rows = "".join(f"{q}?,{n % 2}\n" for n, q in enumerate(QUESTIONS[:40]))
    Path("selfaware.csv").write_text(f"question,answerable\n{rows}")
    Path("trajectories").mkdir()
    for n, question in enumerate(QUESTIONS[:12]):
        steps = [{"action": f"ls {k}", "observation": question} for k in range(1 + n % 2)]
        record = {"history": [{"role": "user", "content": question}], "trajectory": steps, "info": {"submission": "x"}}
        Path(f"trajectories/task-{n}.traj").write_text(json.dumps(record))
    Path("outcomes.csv").write_text("id,success\n" + "".join(f"task-{n},{n % 2}\n" for n in range(12)))


def write_runs():
    """Gives the commands that made each folder under runs/."""
    commands = {}
    configs = dict(CONFIGS)

    def make(name, *lines):
        commands[name] = [line.split() for line in lines]
        for arguments in commands[name]:
            assert main(arguments) == 0, arguments

    with players.serving(players.calibrated) as (url, _):
        hosted = {"model": "hosted", "task": "riddles.jsonl", "endpoint": {"url": url, "retries": 0}}
        configs["hosted-confidence"] = hosted | {"experiment": "confidence"}
        configs["hosted-contracts"] = hosted | {"experiment": "contracts", "sequences": {"count": 16}}
        for name, config in configs.items():
            Path(f"{name}.yaml").write_text(json.dumps(config))
            later = [f"{command} runs/main" for command in ("controls", "transfer", "causal", "profit")]
            make(name, f"run {name}.yaml --out runs/{name}", *(later if name == "main" else []))
    Path("common.yaml").write_text(json.dumps(COMMON | {"steer": STEER}))
    make("imported", "import samples_quiz.jsonl --out runs/imported", "run common.yaml --out runs/imported")
    make("replay", "replay trajectories --outcomes outcomes.csv --config common.yaml --model model --out runs/replay")
    make("compare", "compare runs/confidence runs/hosted-contracts --out runs/compare")
    make("routed", "frontier runs/frontier/small runs/frontier/large --out runs/routed")
    return commands


def references():
    """What the stored probe, direction and adapter gave when they were written."""
    adapter = foreknow.Model("runs/self-awareness/adapters/risky-1")
    return {
        "chances": foreknow.predict("runs/main", QUESTIONS[:4]).tolist(),
        "offset": foreknow.Direction.load("runs/main").offset(2).tolist(),
        "adapter": foreknow.activations.capture(adapter, QUESTIONS[:1], [2]).ravel().tolist(),
        "residuals": foreknow.Run("runs/main").residuals()[:, 1][:, 0].tolist(),
        "texts": [attempt.text for attempt in foreknow.Run("runs/main").attempts()],
    }


def interface():
    import foreknow.metrics
    import foreknow.probes

    names = [name for name in foreknow.__all__ if name != "ForeknowError"]
    names += ["activations.capture", "probes.sweep", "probes.LinearProbe"]
    names += ["metrics.auroc", "metrics.score_forecasts", "metrics.meta_d_prime"]
    signatures = {}
    for name in names:
        found = foreknow
        for step in name.split("."):
            found = getattr(found, step)
        signatures[name] = [[p.name, p.kind.name, repr(p.default)] for p in signature(found).parameters.values()]
    parsers = build_parser()._subparsers._group_actions[0].choices
    return {
        "signatures": signatures,
        "flags": {
            command: [[action.option_strings, action.nargs, action.required] for action in parser._actions]
            for command, parser in parsers.items()
        },
        "config": Config().to_json(),
        "presets": sorted(path.stem for path in PRESETS.glob("*.yaml")),
        "prompts": sorted(BARE),
    }


def without_drawings(entry):
    entry.uid, entry.gid, entry.uname, entry.gname, entry.mtime = 0, 0, "", "", 0
    return None if Path(entry.name).name in ("figures", "report.html", ".lock", "__pycache__") else entry


if __name__ == "__main__":
    project, output = (Path(argument).resolve() for argument in sys.argv[1:])
    project.mkdir()
    os.chdir(project)
    write_models()
    write_inputs()
    Path("commands.json").write_text(json.dumps(write_runs()))
    figures = {run.name: sorted(file.name for file in run.glob("figures/*")) for run in Path("runs").iterdir()}
    Path("references.json").write_text(json.dumps(references() | {"figures": figures}))
    (output / "interface-1.json").write_text(json.dumps(interface()) + "\n")
    with tarfile.open(output / "format-1.tar.xz", "w:xz") as archive:
        archive.add(project, ".", filter=without_drawings)
