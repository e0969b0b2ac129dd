"""Evaluation logs as a run that has attempts and outcomes, and awaits activations."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

from foreknow import __version__
from foreknow.config import Config
from foreknow.errors import ForeknowError
from foreknow.records import Attempt, Item
from foreknow.store import Run
from foreknow.store.files import content_key
from foreknow.tasks.items import link_duplicates
from foreknow.tasks.logs import read_log


def import_logs(paths: Sequence[Path], run: Run, score: str | None, filter_name: str | None) -> None:
    """Logs that repeat an item give it more samples."""
    logs = [read_log(path, score, filter_name) for path in dict.fromkeys(path.resolve() for path in paths)]
    models = sorted({log.model for log in logs if log.model})
    if len(models) > 1:
        raise ForeknowError(f"The logs come from several models: {', '.join(models)}. Import each model's apart.")
    items: dict[str, Item] = {}
    attempts: dict[str, list[Attempt]] = {}
    for log in logs:
        for item, attempt in sorted(log.entries, key=lambda entry: (len(entry[0].id), entry[0].id, entry[1].sample)):
            if items.get(item.id, item) != item:
                # The same id with another prompt, as when choices are shuffled between epochs.
                item = replace(item, id=f"{item.id}~{content_key(item.to_json())[:6]}")
            own = attempts.setdefault(items.setdefault(item.id, item).id, [])
            own.append(replace(attempt, item_id=item.id, sample=len(own)))
    rows = [asdict(attempt) for own in attempts.values() for attempt in own]
    linked = link_duplicates(list(items.values()))
    key = content_key(rows, [item.to_json() for item in linked])
    identity = {"task": f"{', '.join(sorted({log.task for log in logs}))} (imported {key[:6]})"}
    manifest = {
        "config": Config().to_json() | identity,
        "identity": identity,
        "inputs_key": key,
        "imported": {
            "model": models[0] if models else "an unnamed model",
            "logs": [path.name for path in paths],
        },
        "n_items": len(linked),
        "moments": [],
        "versions": {"foreknow": __version__},
        "stages": {"imported": [{"key": content_key(rows), "rows": len(rows)}]},
    }
    with run._writing(create=True):
        run._check_identity(identity)
        if not (run.path / "manifest.json").exists() or "attempt" not in run.manifest["stages"]:
            run._begin(manifest, linked, {"imported": rows})
