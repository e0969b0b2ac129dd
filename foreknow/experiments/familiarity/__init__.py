"""Is "I know this" the success direction or another one, and does steering it change abstention?"""

from collections.abc import Mapping, Sequence

from foreknow.experiments.familiarity.contrast import measure_contrast
from foreknow.experiments.familiarity.result import Contrast, FamiliarityResult
from foreknow.experiments.familiarity.section import familiarity_section
from foreknow.experiments.familiarity.settings import FamiliaritySettings
from foreknow.forecasts.attempting import check_task
from foreknow.forecasts.success import find_success
from foreknow.records import Item, Row
from foreknow.report import Section
from foreknow.report.tables import named
from foreknow.runner import Experiment, Study
from foreknow.tasks.entities import entities
from foreknow.tasks.reading.answerability import read_self_aware


class Familiarity(Experiment):
    """Find a direction for known against unknown things, and set it beside the success direction."""

    name = "familiarity"
    Settings = FamiliaritySettings
    Result = FamiliarityResult

    def measure(self, study: Study[FamiliaritySettings]) -> FamiliarityResult:
        """Measure each contrast."""
        check_task(study)
        questions = _questions(study.settings)
        study.begin(study.model.key, [item.to_json() for items in questions.values() for item in items])
        success = find_success(study)
        contrasts = [measure_contrast(study, success, name, items) for name, items in questions.items()]
        study.table("contrasts", contrasts)
        for name, rows in _tables(contrasts, questions).items():
            study.table(name, rows)
        return FamiliarityResult(
            **contrasts[0].same_direction.summary(),
            headline=success.attempted.headline(),
            layer=success.direction.layer,
            success_auroc=success.sweep.auroc,
            doses=list(study.settings.steer.doses),
            contrasts=contrasts,
        )

    def section(self, result: FamiliarityResult) -> Section:
        """Return the report's section."""
        return familiarity_section(result)


def _questions(settings: FamiliaritySettings) -> dict[str, list[Item]]:
    """Return the questions of each contrast, by its name."""
    count = settings.familiarity.items
    questions = {"real or invented": entities(count, settings.seed)}
    if settings.selfaware:
        questions["answerable or not"] = read_self_aware(settings.selfaware, count, settings.seed)
    return questions


def _tables(contrasts: Sequence[Contrast], questions: Mapping[str, Sequence[Item]]) -> dict[str, list[Row]]:
    tables: dict[str, list[Row]] = {"forecasts": [], "steering": [], "questions": []}
    for found in contrasts:
        about: Row = {"contrast": found.contrast}
        tables["forecasts"] += [about | row for row in named(found.forecasts)]
        tables["steering"] += [about | effect.to_json() for effect in found.steering]
        for item in questions[found.contrast]:
            tables["questions"].append(about | {"question": item.question, "known": int(bool(item.answers))})
    return tables
