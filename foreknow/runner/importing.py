"""Evaluation logs as a run that has attempts and outcomes, and awaits activations."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

from foreknow import __version__
from foreknow.errors import ForeknowError
from foreknow.files import content_key, write_jsonl
from foreknow.records import Attempt, Item
from foreknow.runner.choosing import choose
from foreknow.runner.models import check_identity
from foreknow.store import Run
from foreknow.store.parts import Part
from foreknow.store.writer import readable_manifest, writing
from foreknow.tasks.importers.logs import Log, read_log
from foreknow.tasks.items import link_duplicates


def import_logs(paths: Sequence[Path], run: Run, score: str | None, filter_name: str | None) -> None:
    """Store the logs' items and attempts in a run. Logs that repeat an item give it more samples.

    Args:
        paths: Inspect logs or lm-eval samples, all of one model.
        run: The run to write.
        score: The scorer or metric that is the outcome, where there are several.
        filter_name: The lm-eval filter to use, where there are several.
    """
    logs = [read_log(path, score, filter_name) for path in dict.fromkeys(path.resolve() for path in paths)]
    models = sorted({log.model for log in logs if log.model})
    if len(models) > 1:
        raise ForeknowError(f"The logs come from several models: {', '.join(models)}. Import each model's apart.")
    items, attempts = _entries(logs)
    rows = list(map(asdict, attempts))
    key = content_key(rows, [item.to_json() for item in items])
    identity = {"task": f"{', '.join(sorted({log.task for log in logs}))} (imported {key[:6]})"}
    manifest = {
        "config": choose(None, {})[1].to_json() | identity,
        "identity": identity,
        "inputs_key": key,
        "imported": {"model": models[0] if models else "an unnamed model", "logs": [path.name for path in paths]},
        "n_items": len(items),
        "moments": [],
        "versions": {"foreknow": __version__},
        "stages": {"imported": [Part(content_key(rows), len(rows)).to_json()]},
    }
    with writing(run, create=True) as writer:
        check_identity(run, identity)
        stored = readable_manifest(run)
        if stored is None or "attempt" not in stored["stages"]:
            writer.begin(manifest, items)
        elif stored["n_items"] == len(items):
            write_jsonl(run.path / "items.jsonl", (item.to_json() for item in items))
        else:
            return  # It holds a sample of these logs, which another folder has in full.
        writer.write_rows("imported", rows)


def _entries(logs: Sequence[Log]) -> tuple[list[Item], list[Attempt]]:
    items: dict[str, Item] = {}
    attempts: dict[str, list[Attempt]] = {}
    for log in logs:
        for item, attempt in sorted(log.entries, key=lambda entry: (len(entry[0].id), entry[0].id, entry[1].sample)):
            if items.get(item.id, item) != item:
                # The same id with another prompt, as when choices are shuffled between epochs.
                item = replace(item, id=f"{item.id}~{content_key(item.to_json())[:6]}")
            items.setdefault(item.id, item)
            own = attempts.setdefault(item.id, [])
            own.append(replace(attempt, item_id=item.id, sample=len(own)))
    return link_duplicates(list(items.values())), [attempt for own in attempts.values() for attempt in own]
