"""An agent's repository, held as text, with its tools. Only the sandbox ever has it on disk."""

import re
from collections.abc import Mapping
from pathlib import PurePosixPath

from foreknow.config import SandboxConfig
from foreknow.tasks.graders.sandbox import passes, shell

_CALL = re.compile(r"(?im)^[ \t`*]*(?:(shell|write|replace):?[ \t]+(\S[^\n]*)|submit\W*$)")
_BLOCK = re.compile(r"(?ms)^```[^\n]*\n(.*?)^```")
STOP = (
    r"(?is)(\s*(?:shell[^\n]*\S|submit))[ \t]*\n",
    r"(?s)(\s*write[^\n]*\n```.*?\n```)",
    r"(?s)(\s*replace[^\n]*\n```.*?\n```\s*```.*?\n```)",
)
"""Patterns that end a reply after its one call."""
_USAGE = "That is not a tool call. Use shell, write, replace or submit."


def is_a_call(reply: str) -> bool:
    """Return whether a reply names a tool."""
    return _CALL.search(reply) is not None


class Workspace:
    """The files of one task. With `checked_submit`, `submit` is refused while the task's check.py fails."""

    def __init__(self, files: Mapping[str, str], sandbox: SandboxConfig, checked_submit: bool = False) -> None:
        self.files, self._sandbox = dict(files), sandbox
        self._check = files["check.py"] if checked_submit else None

    def call(self, reply: str) -> str | None:
        """Carry out the first tool call in a reply, and return its output, or None once the work is submitted."""
        found = _CALL.search(reply)
        if found is None:
            return _USAGE
        if found[1] is None:
            return self._refusal()
        tool, argument = found[1].lower(), found[2].strip()
        if tool == "shell":
            command = argument.strip("`") if argument[0] == "`" or found[0].lstrip()[0] == "`" else argument
            output, self.files = shell(command, self.files, self._sandbox)
            return output or "No output."
        path, blocks = PurePosixPath(argument.strip("`'\"*:")), _BLOCK.findall(reply[found.end() :])
        if not self._usable(path):
            return "That is not a path for a file in the repository."
        if len(blocks) < (needed := 1 if tool == "write" else 2):
            return f"{tool} needs {needed} closed code block{'s' * (needed > 1)} after the path."
        if tool == "write":
            self.files[str(path)] = blocks[0]
            return f"Wrote {path}."
        old, new = (block.removesuffix("\n") for block in blocks[:2])
        if (count := self.files.get(str(path), "").count(old) if old else 0) != 1:
            return f"The text to replace occurs {count} times in {path}, and must occur once."
        self.files[str(path)] = self.files[str(path)].replace(old, new)
        return f"Edited {path}."

    def _refusal(self) -> str | None:
        """Say why the work cannot be submitted yet. The check is the task's own, even if the agent edited it."""
        if self._check is None:
            return None
        output, _ = shell("python check.py 2>&1 | tail -n 1", self.files | {"check.py": self._check}, self._sandbox)
        return None if output.strip() == "ok" else f"Not submitted. Repair this first: {output.strip()}"

    def _usable(self, path: PurePosixPath) -> bool:
        name = str(path)
        clashes = any(name.startswith(f"{other}/") or other.startswith(f"{name}/") for other in self.files)
        return (
            bool(re.fullmatch(r"[\w.-][\w./-]{0,100}", name, re.ASCII))
            and name != "."
            and ".." not in path.parts
            and not clashes
        )

    def solved(self, tests: str) -> bool:
        """Run the hidden tests on the files, and tell whether they pass.

        The tests need no library, so a missing module counts as the agent's failure.
        """
        setup = (
            "import pathlib, sys\n"
            f"for name, text in {self.files!r}.items():\n"
            "    pathlib.Path(name).parent.mkdir(parents=True, exist_ok=True)\n"
            "    pathlib.Path(name).write_bytes(text.encode(errors='replace'))\n"
            "sys.path.insert(0, '.')\n"
        )
        guarded = (
            f"try:\n    exec({tests!r}, {{}})\n    good = True\nexcept ImportError:\n    good = False\nassert good"
        )
        return passes([setup], guarded, self._sandbox)
