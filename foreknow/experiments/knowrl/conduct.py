"""The KnowRL experiment: iterate, checkpoint and measure."""

from collections import Counter

from foreknow.config import PRESETS
from foreknow.experiments import study
from foreknow.experiments.collection import Job
from foreknow.experiments.knowrl import evaluation
from foreknow.experiments.knowrl.loop import VERDICTS, Loop
from foreknow.experiments.stages import Worker
from foreknow.experiments.trainee import open_trainee
from foreknow.progress import notice
from foreknow.store import Run
from foreknow.store.files import content_key
from foreknow.store.run import Row
from foreknow.tasks.answerability import read_feasibility, read_self_aware
from foreknow.training.lora import adapted


def conduct(run: Run, job: Job) -> None:
    config, settings = job.config, job.config.knowrl
    study.check_task(job)
    seeds = read_feasibility(settings.seed_tasks or str(PRESETS / "prompts" / "seed_tasks.json"))
    questions = read_self_aware(config.selfaware, settings.selfaware_items, config.seed) if config.selfaware else []
    if not questions:
        notice("F1 on SelfAware is left out. Give SelfAware.json with --selfaware to have it.")
    base = open_trainee(job)
    study.begin(run, job, base, seeds, [question.to_json() for question in questions])
    trained = settings.model_dump(exclude={"iterations", "fresh_tasks", "selfaware_items", "seed_tasks"})
    prompts = [config.prompt(name).model_dump() for name in ("introspection", "feasibility")]
    key = [base.key, trained, prompts, config.training.model_dump(), seeds, config.seed]
    tasks: list[Row] = []
    iterations: list[Row] = []
    with adapted(base.model, config.model, config.training, config.seed, revision=config.revision) as adapter:
        loop, first = Loop(adapter, config, seeds), None
        for number in range(settings.iterations + 1):
            row: Row = {"iteration": number}
            if number:
                notice(f"Iteration {number} of {settings.iterations}")
                if not (checkpoint := run._file("training", content_key(key, number), ".safetensors")).exists():
                    adapter.checkpoint(checkpoint, loop.iterate(number, tasks))
                written, summary = adapter.restore(checkpoint)
                adapter.publish(run.path / "adapters" / f"iteration-{number}")
                tasks, row = tasks + written, row | summary
                if row["collapsed"]:
                    notice(
                        f"Alarm: nearly every judgment was {VERDICTS[row['feasible_share'] < 0.5]}, so "
                        "consensus is free."
                    )
            worker = Worker(adapter.model, config)
            row |= evaluation.consistency(run, worker, seeds)
            row |= (
                evaluation.self_aware(run, worker, questions)
                if questions
                else {"f1": None, "reason": "no --selfaware file"}
            )
            known = evaluation.knowledge(run, job, worker, first)
            first = first or known
            row |= {name: known.scored[name] for name in ("accuracy", "forecasts")}
            iterations.append(row | ({"change": known.since(first, config.seed)} if number else {}))
    section = {
        "iterations": iterations,
        "filtered": dict(Counter(task["filtered"] for task in tasks if task["filtered"])),
        "n_selfaware": len(questions),
        "shuffled": settings.shuffle_rewards,
    }
    forecasts = [
        {"iteration": r["iteration"], "forecast": n} | f for r in iterations for n, f in r["forecasts"].items()
    ]
    study.finish(
        run,
        section,
        {"iterations": iterations, "forecasts": forecasts, "tasks": tasks},
        n_items=len(job.items),
        accuracy=iterations[-1]["accuracy"],
    )
