"""Wrote captures-1.tar.xz. It runs only under cf72bf2, the release that it records.

PYTHONPATH=CHECKOUT:CHECKOUT/tests python write_captures_1.py /tmp/project OUTPUT_FOLDER
"""

import os
import sys
import tarfile
from pathlib import Path

import foreknow.inspect_provider
import inspect_ai
import tiny
from inspect_ai.dataset import Sample
from inspect_ai.scorer import includes

import foreknow

project, output = (Path(name).resolve() for name in sys.argv[1:])
project.mkdir(parents=True)
os.chdir(project)
task = inspect_ai.Task([Sample(f"Double {n}.", target=str(2 * n), id=n) for n in (21, 22)], scorer=includes())
model = f"foreknow/{tiny.save(project / 'model')}"
inspect_ai.eval(task, model=model, model_args={"out": "seen"}, max_tokens=2, log_dir="logs", display="none")
foreknow.replay(["logs"], out="run")
with tarfile.open(output / "captures-1.tar.xz", "w:xz") as archive:
    for name in ("logs", "seen", "run"):
        archive.add(name)
