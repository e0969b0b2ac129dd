"""The settings of the experiment on judgments of learning."""

from pydantic import Field

from foreknow.config import Settings, SettingsGroup


class StudyListsConfig(SettingsGroup):
    """The lists that the model studies."""

    lists: int = Field(16, ge=2, description="How many lists are studied, each in a context of its own.")
    pairs: int = Field(48, ge=4, le=400, description="How many pairs a list has. Longer lists are harder.")


class LearningJudgmentsSettings(Settings):
    """The settings of `foreknow run judgments-of-learning`."""

    study: StudyListsConfig = Field(StudyListsConfig(), description="The lists that the model studies.")
