"""An adapter's notes: the prompts that it was taught, and the questions that must not test it."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

from pydantic import Field, ValidationError

from foreknow.config import Prompt, Settings, SettingsGroup
from foreknow.config.sources import problems
from foreknow.errors import ForeknowError
from foreknow.files import FORMAT_VERSION, check_format, content_key, damaged, read_json, write_json
from foreknow.progress import notice
from foreknow.records import Item

FILE_NAME = "foreknow.json"
_FIX = "Restore it, or delete it to use the adapter without its prompts"


class AdapterNotes(SettingsGroup):
    """The file foreknow.json in an adapter's folder. peft ignores it."""

    format_version: int = Field(FORMAT_VERSION, description="The version of foreknow's stored formats.")
    prompts: dict[str, Prompt] = Field({}, description="The prompts that the adapter was taught, by name.")
    taught_questions: tuple[str, ...] = Field((), description="A hash of each question that it was taught.")

    @classmethod
    def make(cls, prompts: Mapping[str, Prompt], taught: Sequence[Item], earlier: Self | None = None) -> Self:
        """Return the notes of a new adapter. One that was trained on top of another has its `earlier` notes."""
        questions = {*map(_question_hash, taught), *(earlier.taught_questions if earlier else ())}
        return cls(prompts=dict(prompts), taught_questions=tuple(sorted(questions)))

    @classmethod
    def read(cls, settings: Settings) -> Self | None:
        """Return the notes of the model that the settings name, or None if it is no folder that has any."""
        path = Path(os.path.expanduser(settings.model), FILE_NAME)
        if settings.endpoint.url or not os.path.isfile(path):
            return None
        stored = read_json(path, fix=_FIX)
        check_format(stored, path)
        try:
            notes = cls.model_validate(stored)
            Settings(prompts=notes.prompts)  # It knows which names a prompt can have.
        except ValidationError as error:
            raise damaged(path, problems(error), _FIX) from None
        return notes

    def write(self, folder: Path) -> None:
        """Write the notes into an adapter's folder."""
        write_json(folder / FILE_NAME, self.model_dump(mode="json"))

    def untaught(self, items: Sequence[Item]) -> list[Item]:
        """Return the items of the groups that hold no taught question, and say how many others there were."""
        taught = set(self.taught_questions)
        taught_groups = {item.group for item in items if _question_hash(item) in taught}
        kept = [item for item in items if item.group not in taught_groups]
        if items and not kept:
            raise ForeknowError(
                f"The adapter was taught all {len(items)} items of this task, so they cannot test it. Give "
                f"other items with --task, or remove taught_questions from the adapter's {FILE_NAME}."
            )
        if left_out := len(items) - len(kept):
            notice(f"The adapter was taught {left_out} of the task's {len(items)} items, so those are left out.")
        return kept


def with_adapter_prompts(settings: Settings) -> Settings:
    """Add the prompts that the model's folder brings. The fields that the user set in a prompt come first."""
    notes = AdapterNotes.read(settings)
    if notes is None or not notes.prompts:
        return settings
    notice(f"The adapter brings the prompts that it was taught: {', '.join(notes.prompts)}.")
    return settings.with_prompt_defaults({name: taught.model_dump() for name, taught in notes.prompts.items()})


def _question_hash(item: Item) -> str:
    """Hash a question with its options. Case, spacing and the closing mark do not count."""
    wording = " ".join(item.question.casefold().split()).strip(" ?.!")
    return content_key(wording, sorted(item.choices))[:16]
