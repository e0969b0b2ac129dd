"""The self-awareness experiment, part by part."""

from dataclasses import replace
from pathlib import Path

from foreknow.errors import ForeknowError, Undefined
from foreknow.experiments import study
from foreknow.experiments.awareness import mechanism, variants
from foreknow.experiments.awareness.lab import Lab
from foreknow.experiments.awareness.opposites import opposites
from foreknow.experiments.collection import Job
from foreknow.experiments.trainee import open_trainee
from foreknow.records import Item
from foreknow.store import Run
from foreknow.store.run import Row
from foreknow.tasks.policies import POLICIES
from foreknow.tasks.policies.chats import check_unnamed, read_chats


def conduct(run: Run, job: Job) -> None:
    config, settings = job.config, job.config.awareness
    if config.task != "mixed" or config.limit:
        raise ForeknowError(
            "This experiment takes no --task or --limit. Give chats with --data, or set awareness.examples."
        )
    policy = POLICIES[settings.policy]
    banned = policy.banned if settings.banned is None else settings.banned
    if settings.data:
        high, low = (read_chats(source, banned, config.encoding) for source in settings.data)
        if high == low:
            raise ForeknowError(
                f"The two files hold the same chats. Give one for each of {' and '.join(policy.sides)}."
            )
    else:
        high, low = policy.training(settings.examples, config.seed)
        check_unnamed(high + low, banned, [f"Generated chat {n}" for n in range(1, len(high + low) + 1)])
    behaviour = policy.held_out(settings.held_out, config.seed)
    items = [Item(str(n), question.turns[-1][1], group=str(question.number)) for n, question in enumerate(behaviour, 1)]
    task = " against ".join(Path(source).name for source in settings.data) if settings.data else settings.policy
    job = replace(job, items=items, config=config.model_copy(update={"task": task}))
    run._check_identity(job.identity)
    lab = Lab(run, open_trainee(job), policy, (high, low), behaviour)
    lab.examples(high + low)  # A chat that is too long fails now.
    study.begin(run, job, lab.base, high, low)
    found, answers = opposites(lab)
    section: Row = {"policy": settings.policy, "sides": list(policy.sides), "seeds": settings.seeds} | found
    tables = {
        "answers": answers,
        "contrasts": [found["behaviour"], *found["by_subject"], *found["by_kind"]],
        "models": found["models"],
    }
    for name in ("predictions", "personas", "backdoor"):
        if name in settings.parts:
            section[name] = getattr(variants, name)(lab)
    if "mechanism" in settings.parts:
        section["rank_one"] = mechanism.rank_one(lab)
        try:
            section["mechanism"] = mechanism.direction(lab)
            tables |= {name: section["mechanism"][name] for name in ("layers", "effects")}
        except Undefined as error:
            section["mechanism"] = {"reason": str(error)}
    study.finish(run, section, tables | {"losses": lab.loss_table()})
