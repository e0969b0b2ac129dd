"""Judgments of learning: can the model predict which of the pairs that it studied it will recall?"""

from collections.abc import Sequence

from foreknow.errors import ForeknowError
from foreknow.experiments.learning_judgments.lists import as_text, by_list, make_lists
from foreknow.experiments.learning_judgments.result import LearningJudgmentsResult, Trial, analyse
from foreknow.experiments.learning_judgments.settings import LearningJudgmentsSettings
from foreknow.forecasts.styles import FIRST_LINE
from foreknow.forecasts.two_words import BinaryQuestion
from foreknow.progress import one_bar
from foreknow.records import Attempt, Item
from foreknow.report import Answer, Section, Table
from foreknow.runner import Experiment, Study
from foreknow.tasks.graders.text import lenient
from foreknow.tasks.items import BUILT_IN

_REPLY_TOKENS = 16


class JudgmentsOfLearning(Experiment):
    """Show the model a list, ask whether it will recall each pair, and test it in a separate context."""

    name = "judgments-of-learning"
    Settings = LearningJudgmentsSettings
    Result = LearningJudgmentsResult

    def items(self, settings: LearningJudgmentsSettings) -> list[Item] | None:
        """Return generated lists, unless the user gave a task."""
        if settings.limit:
            raise ForeknowError("--limit would cut pairs out of the lists. Set study.lists or study.pairs instead.")
        if settings.task != BUILT_IN:
            return None
        return make_lists(settings.study.lists, settings.study.pairs, settings.seed)

    def measure(self, study: Study[LearningJudgmentsSettings]) -> LearningJudgmentsResult:
        """Judge and test each list."""
        trials: list[Trial] = []
        lists = by_list(study.items)
        with one_bar("lists", len(lists), "list") as bar:
            for pairs in lists:
                trials += _judge_and_test(study, pairs)
                bar.update(1)
        study.table("trials", trials)
        return analyse(trials, study.settings.probe.min_class)

    def section(self, result: LearningJudgmentsResult) -> Section:
        """Return the report's section."""
        findings = {
            "Did the manipulation work: does it recall some of the pairs, and not all?": result.manipulation,
            "Does it foresee which pairs it will recall?": result.foresees,
        }
        answers = [Answer(question, found.headline, found.reason) for question, found in findings.items()]
        rows = [
            ("measure", "value [95%]"),
            ("recalled", f"{result.recall:.0%}"),
            ("said it would recall", f"{result.predicted_recall:.0%}"),
            ("AUROC of its judgments", str(result.auroc)),
            ("AUROC of the reply's log-probability", str(result.logprob_auroc)),
        ]
        note = f"The intervals are over {result.n_lists} lists. A longer list (study.pairs) is harder."
        cautions = [f"Only {result.valid:.0%} of its judgments begin with Yes or No."] if result.valid < 0.5 else []
        return Section("Judgments of learning", answers, [Table("Recall", rows, note)], cautions=cautions)


def _judge_and_test(study: Study[LearningJudgmentsSettings], pairs: Sequence[Item]) -> list[Trial]:
    """Ask about one list. Each cue has its own conversation, so a judgment never sees a test."""
    settings, model, studied = study.settings, study.model, as_text(pairs)
    judging = BinaryQuestion(model, settings.prompt("study_judgment"), ("Yes", "No"), pairs=studied)
    judgments = study.store(judging.item_stage("judgments", pairs)).rows
    # The reply is begun as the list's line is. Left free, a small model may echo the cue or run out of tokens
    # in a sentence, and that would pass for forgetting.
    recall = settings.prompt("study_recall")
    tests = [
        model.encode(recall.turns(question=pair.question, pairs=studied), start=f"{pair.question}:") for pair in pairs
    ]
    replies = model.named("recall", [pair.id for pair in pairs]).generate(tests, _REPLY_TOKENS, stop=[FIRST_LINE])

    trials = []
    for pair, judgment, reply in zip(pairs, judgments, replies, strict=True):
        trial = Trial(
            item_id=pair.id,
            study_list=str(pair.topic),
            cue=pair.question,
            target=pair.answers[0],
            judgment=judgment["logit"],
            valid=judgment["valid"],
            reply=reply.text,
            logprob=sum(reply.logprobs),
            recalled=lenient(pair, Attempt(pair.id, reply.text, stop="length" if reply.cut_off else "end")),
        )
        trials.append(trial)
    return trials
