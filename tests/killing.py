"""Running a command in a process of its own, which freezes at a known moment so that a test can kill it."""

import multiprocessing
import os
import signal
import sys
import threading
from contextlib import contextmanager


def _run_until_a_part_of(stage, arguments):
    from tqdm import tqdm

    from foreknow.cli import main
    from foreknow.store.parts import Parts

    write = Parts.write

    def write_and_freeze(parts, name, *others):
        write(parts, name, *others)
        if name == stage:
            os.kill(os.getpid(), signal.SIGSTOP)

    Parts.write = write_and_freeze
    tqdm.set_lock(threading.RLock())  # A fork shares its parent's lock, and might be killed while holding it.
    main([str(argument) for argument in arguments])


@contextmanager
def frozen_after_a_part_of(stage, *arguments):
    """Inside the block the command is frozen, having just written a part of `stage`. At its end it is killed."""
    import torch

    # A fork has torch loaded already, but is safe only on Linux, and only if no threads or GPU are in use.
    can_fork = sys.platform == "linux" and torch.get_num_threads() == 1 and not torch.cuda.is_initialized()
    context = multiprocessing.get_context("fork" if can_fork else "spawn")
    process = context.Process(target=_run_until_a_part_of, args=(stage, arguments))
    process.start()
    try:
        assert os.WIFSTOPPED(os.waitpid(process.pid, os.WUNTRACED)[1])
        yield
    finally:
        process.kill()
        process.join()
