"""The command line. It parses the arguments, calls the Python API and prints the result."""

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
    """Run the program `foreknow`, and exit with its status.

    Garbage is collected less often than usual, as Python would spend seconds searching torch's many objects.
    """
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    sys.exit(main())


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status: 0 if it is done, 2 after an error, and 130 after Ctrl-C.

    Args:
        arguments: The command line without the program's name. By default that of this process.
    """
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
