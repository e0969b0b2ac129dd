"""The findings of a model's check, and their printed form."""

import textwrap
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from functools import wraps
from typing import Any, Literal, TypeVar

from foreknow.errors import ForeknowError
from foreknow.records import Row

Status = Literal["ok", "warning", "problem"]
T = TypeVar("T")


@dataclass
class CheckFinding:
    """The outcome of one part of a check.

    A `warning` says that some results will mean little, or come slowly. A `problem` says that something fails.
    """

    name: str
    status: Status = "ok"
    sentences: list[str] = field(default_factory=list)
    quoted: list[str] = field(default_factory=list)
    """Prompts and replies, a line at a time, with their white space spelled out."""
    figures: dict[str, Any] = field(default_factory=dict)

    def say(self, sentence: str) -> None:
        """Add a sentence that needs no action."""
        self.sentences.append(sentence)

    def warn(self, sentence: str) -> None:
        """Add a sentence, and make this a warning unless it is a problem already."""
        self.say(sentence)
        self.status = "warning" if self.status == "ok" else self.status

    def fail(self, sentence: str) -> None:
        """Add a sentence, and make this a problem."""
        self.say(sentence)
        self.status = "problem"


def part_of_check(name: str) -> Callable[[Callable[[T, CheckFinding], None]], Callable[[T], CheckFinding]]:
    """Make a decorator that turns `function(trial, finding)` into `function(trial)`, which returns the finding.

    A `ForeknowError` in the function is recorded as the finding's problem, so that the other parts still run.
    """

    def decorate(fill_in: Callable[[T, CheckFinding], None]) -> Callable[[T], CheckFinding]:
        @wraps(fill_in)
        def find(trial: T) -> CheckFinding:
            finding = CheckFinding(name)
            try:
                fill_in(trial, finding)
            except ForeknowError as error:
                finding.fail(str(error))
            return finding

        return find

    return decorate


@dataclass(frozen=True)
class ModelCheck:
    """The result of `foreknow.check`. Print it, or index it by a finding's name."""

    model: str
    findings: list[CheckFinding]

    def __getitem__(self, name: str) -> CheckFinding:
        return {finding.name: finding for finding in self.findings}[name]

    @property
    def verdict(self) -> Status:
        """The worst status of any finding."""
        statuses = {finding.status for finding in self.findings}
        if "problem" in statuses:
            return "problem"
        return "warning" if "warning" in statuses else "ok"

    def to_json(self) -> Row:
        """Return what `foreknow check --json` prints."""
        return {"model": self.model, "verdict": self.verdict, "findings": list(map(asdict, self.findings))}

    def __repr__(self) -> str:
        lines = []
        for finding in self.findings:
            lines.append(f"[{finding.status}] {finding.name}")
            lines += textwrap.wrap(" ".join(finding.sentences), 100, initial_indent="    ", subsequent_indent="    ")
            lines += [f"      {line}" for line in finding.quoted]
        return "\n".join([*lines, "", self._conclusion()])

    def _conclusion(self) -> str:
        worst = ", ".join(finding.name for finding in self.findings if finding.status == self.verdict)
        return {
            "ok": f"{self.model} passed every check.",
            "warning": f"{self.model} works here. Before you rely on a run, read the warnings on: {worst}.",
            "problem": f"{self.model} cannot be fully trusted here. Read the problems with: {worst}.",
        }[self.verdict]
