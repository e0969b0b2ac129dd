"""The command line: parse, call, print."""

import errno
import gc
import io
import os
import sys
from collections.abc import Sequence

from foreknow.cli.parser import build_parser
from foreknow.errors import ForeknowError
from foreknow.progress import notice

_OBJECTS_BETWEEN_COLLECTIONS = 50_000


def console() -> None:
    """The program `foreknow`. Python would spend seconds looking for garbage among torch's many objects."""
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    sys.exit(main())


def main(arguments: Sequence[str] | None = None) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        parsed = build_parser().parse_args(arguments)
    except SystemExit as stop:
        return int(stop.code or 0)
    from foreknow.cli import commands

    try:
        getattr(commands, f"{parsed.command}_command")(parsed)
        sys.stdout.flush()
    except ForeknowError as error:
        notice(f"foreknow: {error}")
        return 2
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        fix = "Free some space on the disk" if error.errno == errno.ENOSPC else "Check the path and its permissions"
        notice(f"foreknow: {error}. {fix}, and run the same command again.")
        return 2
    except KeyboardInterrupt:
        notice("foreknow: stopped. Finished work is kept; the same command resumes.")
        return 130
    return 0
