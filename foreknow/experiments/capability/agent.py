"""Does an agent come to know, as it works, whether it will succeed?"""

from dataclasses import asdict, replace

from foreknow.errors import ForeknowError
from foreknow.experiments import study
from foreknow.experiments.capability import episodes
from foreknow.experiments.capability.steps import report_steps
from foreknow.experiments.collection import Job
from foreknow.experiments.players import Player
from foreknow.experiments.stages import in_parts
from foreknow.store import Run
from foreknow.tasks.repair.generator import repair_tasks
from foreknow.tasks.sandbox import HARNESS, check_sandbox


def conduct(run: Run, job: Job, player: Player | None = None) -> None:
    config = job.config
    if config.task != "mixed":
        raise ForeknowError(
            "The agent works on generated repositories, so leave out --task. Run other agent tasks in Inspect "
            "with the model foreknow/MODEL, then `foreknow replay` the log."
        )
    tasks = repair_tasks(config.limit or config.agent.tasks, config.agent.levels, config.seed)
    job = replace(job, items=[task.item for task in tasks], config=config.model_copy(update={"task": "repair"}))
    run._check_identity(job.identity)
    check_sandbox(config.sandbox)
    subject = player or study.open_player(job)
    study.begin(run, job, subject)
    settings = config.agent.model_dump(exclude={"tasks", "levels"}), config.attempt.model_dump(), config.seed
    key = [subject.key, settings, config.prompt("agent").model_dump(), config.sandbox.model_dump(), HARNESS]
    key += [episodes.HOW_LIKELY, episodes.AFTERWARDS, episodes.NEXT]
    stored = in_parts(
        run,
        "episodes",
        key,
        list(map(asdict, tasks)),
        subject.part_size,
        lambda rows: episodes.work_on(subject, config, [tasks[row] for row in rows]),
        subject.captures,
    )
    report_steps(run, config, job.items, stored.rows, stored.residuals if subject.captures else None)
