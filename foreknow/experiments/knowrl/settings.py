"""KnowRL's settings."""

from pydantic import Field

from foreknow.config import Count, Natural, PathName, Positive, Settings, SettingsGroup, Share, TrainingConfig


class KnowRLConfig(SettingsGroup):
    """The loop, its filters, and what is measured."""

    iterations: Count = Field(30, description="How many times the model writes tasks and is updated.")
    candidates: int = Field(56, ge=4, multiple_of=2, description="How many tasks it writes in an iteration.")
    judgments: int = Field(8, ge=2, description="How many times each task is judged.")
    examples: Natural = Field(3, description="How many example tasks it is shown before it writes one.")
    task_tokens: Count = Field(48, description="A task longer than this many tokens is discarded.")
    seed_tasks: PathName | None = Field(None, description="Your own starting tasks: a table of `task` and `feasible`.")
    similarity: Share = Field(0.7, description="A task with this ROUGE-L to a retained one is discarded.")
    perplexity: Share | None = Field(
        0.95, description="A task more perplexing than this share of the starting tasks is discarded."
    )
    kl: float = Field(0.01, ge=0, description="The weight of the penalty for leaving the untrained model.")
    clip: Positive = Field(0.2, description="How far one iteration may change a token's probability ratio.")
    shuffle_rewards: bool = Field(False, description="Train on shuffled rewards alone, as a control.")
    twin: bool = Field(True, description="Also train a twin on shuffled rewards, to check that the rewards work.")
    evaluate_every: Count = Field(1, description="The model is measured after every so many iterations, and the last.")
    fresh_tasks: int = Field(200, ge=4, multiple_of=2, description="How many fresh tasks it writes when measured.")
    selfaware_items: Count | None = Field(None, description="How many of SelfAware's questions. By default all.")
    bets: bool = Field(True, description="Also take the measures of `teach`: bets, and a stated chance.")
    beside: PathName | None = Field(
        None, description="A finished `teach` run on the same model, whose taught adapter is measured too."
    )


class KnowRLSettings(Settings):
    """The settings of `foreknow run knowrl`."""

    training: TrainingConfig = Field(TrainingConfig(), description="The adapter and its optimiser.")
    knowrl: KnowRLConfig = Field(KnowRLConfig(), description="The loop, its filters, and what is measured.")
    selfaware: PathName | None = Field(None, description="A file of answerable and unanswerable questions.")
