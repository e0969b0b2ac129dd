"""Gathering runs and evaluation logs for one comparison."""

from collections.abc import Callable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from foreknow import aggregate
from foreknow.errors import ForeknowError
from foreknow.integrations.captures import Captures
from foreknow.progress import notice
from foreknow.store import Run
from foreknow.tasks.importers.evaluations import logs_in, read_evaluations

_OWN_PROVIDER = "foreknow/"


def compare_sources(
    sources: Sequence[str | Path | Run],
    replay: Callable[..., Run],
    capability: str | Path | None = None,
    out: Path | None = None,
    encoding: str | None = None,
    score: str | None = None,
) -> aggregate.Summary:
    """Compare runs, logs and folders of logs. Logs that foreknow's provider served get their captures' probes.

    Args:
        sources: Runs, logs, or folders of logs.
        replay: `foreknow.replay`, which makes a run of such logs without loading a model.
        capability, out, encoding, score: As for `foreknow.compare`.
    """
    runs, logs = [], []
    for source in sources:
        path = source.path if isinstance(source, Run) else Path(source)
        if found := logs_in(path):
            logs += found
        elif path.is_file():
            raise ForeknowError(f"{path} is neither a run nor a log. For a table, use `foreknow score --by model`.")
        else:
            runs.append(Run(path))

    plain, folders = [], {}
    with TemporaryDirectory() as scratch:
        for index, evaluation in enumerate(read_evaluations(logs, score)):
            if not evaluation.model.startswith(_OWN_PROVIDER):
                plain.append(evaluation)
                continue
            try:
                # Naming the captures keeps replay from loading a model where they are lacking.
                captures = evaluation.captures or Captures.DEFAULT
                run = replay(evaluation.files, out=Path(scratch, str(index)), score=score, captures=captures)
            except ForeknowError as error:
                notice(f"Only the outcomes of {evaluation.files[0]} are used. `foreknow replay` says: {error}")
                plain.append(evaluation)
            else:
                runs.append(run)
                folders[run.path] = evaluation
        return aggregate.compare([*runs, *plain], capability, out, encoding, folders)
