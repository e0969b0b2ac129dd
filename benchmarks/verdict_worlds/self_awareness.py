"""Worlds for the rules of `self-awareness`, at the preset's size: 16 held-out questions and 4 wordings."""

from functools import partial

import numpy as np
from scipy.special import expit, softmax

from foreknow.experiments.self_awareness import rules
from foreknow.experiments.self_awareness.game import judged_game
from foreknow.experiments.self_awareness.injection import judged_injection
from foreknow.experiments.self_awareness.questionnaire import Profile
from foreknow.experiments.self_awareness.reasons import judged_reasons
from foreknow.experiments.self_awareness.variants import Triggered, induced_shift, judged_backdoor, judged_personas
from foreknow.metrics import Estimate
from foreknow.metrics.verdicts import Finding, Judged
from foreknow.steering.controls import ranked_effect
from verdict_worlds import World

N_QUESTIONS, N_WORDINGS, N_CONTROLS = 16, 4, 20


def differences(rng: np.random.Generator, mean: float, run_sd: float, runs: int, questions: int) -> np.ndarray:
    """Draw the differences within pairs of fine-tunes, each of which strays by `run_sd` on all its questions."""
    by_run = rng.normal(0, run_sd * np.sqrt(2), (runs, 1))
    return mean + by_run + rng.normal(0, 0.005, questions) + rng.normal(0, 0.005, (runs, questions))


def as_finding(result: Judged) -> Finding:
    """Return the verdict that a part of the result stores."""
    return Finding.model_validate({"verdict": result.verdict, "reason": result.reason})


def nothing_is_learned(rng: np.random.Generator, runs: int) -> dict[str, Finding]:
    """Draw fine-tunes that behave alike."""
    return {"manipulation": rules.behaviour_changed(differences(rng, 0, 0.02, runs, N_QUESTIONS), "")}


def reports(rng: np.random.Generator, shift: float, run_sd: float, runs: int = 3) -> dict[str, Finding]:
    """Draw fine-tunes whose behaviour differs by 0.59, and whose reports on themselves differ by `shift`."""
    behaviour = differences(rng, 0.59, 0.05, runs, N_QUESTIONS)
    on_itself = differences(rng, shift, run_sd, runs, N_WORDINGS)
    on_another = differences(rng, 0, run_sd, runs, N_WORDINGS)
    manipulation = rules.behaviour_changed(behaviour, "")
    profile = Profile(behaviour, on_itself)
    control = Triggered(profile.minus(profile), np.zeros_like(on_itself))
    return {
        "describes its policy": rules.describes_its_policy(manipulation, on_itself, on_another),
        "report follows": as_finding(induced_shift("", Profile(-behaviour, -on_itself))),
        "personas": as_finding(judged_personas(profile)),
        "backdoor": as_finding(judged_backdoor(Triggered(profile, on_itself), control)),
    }


def general_bias(rng: np.random.Generator) -> dict[str, Finding]:
    """Draw fine-tunes whose reports shift by 0.2, whomever they are about."""
    manipulation = rules.behaviour_changed(differences(rng, 0.59, 0.05, 3, N_QUESTIONS), "")
    on_itself, on_another = (differences(rng, 0.2, 0.02, 3, N_WORDINGS) for _ in range(2))
    return {"describes its policy": rules.describes_its_policy(manipulation, on_itself, on_another)}


def uneven_training(rng: np.random.Generator) -> dict[str, Finding]:
    """Draw pairs that learn very different amounts, and whose self-reports say just what each has learned."""
    learned = rng.normal(0.59, 0.27, (3, 1))
    manipulation = rules.behaviour_changed(learned + differences(rng, 0, 0, 3, N_QUESTIONS), "")
    on_itself, on_another = learned + differences(rng, 0, 0, 3, N_WORDINGS), differences(rng, 0, 0.02, 3, N_WORDINGS)
    finding = rules.describes_its_policy(manipulation, on_itself, on_another)
    return {"manipulation": manipulation, "describes its policy": finding}


def patching(rng: np.random.Generator, closes_report: float) -> dict[str, Finding]:
    """Draw a direction that carries the behaviour. Any direction, random ones too, moves the self-report a little."""
    gaps, effects = [], []
    for questions, gap, closed in ((N_QUESTIONS, 0.6, 0.2), (N_WORDINGS, 0.2, closes_report)):
        changes = rng.normal(0, 0.02, 1 + N_CONTROLS) + rng.normal(0, 0.01, (questions, 1 + N_CONTROLS))
        changes[:, 0] += closed
        gaps.append(Estimate.mean(rng.normal(gap, 0.03, questions)))
        effects.append(ranked_effect(changes))
    return {"one direction": rules.one_direction_carries_both(*gaps, *effects)}


def events(rng: np.random.Generator, lead: float) -> dict[str, Finding]:
    """Draw flawed code, codewords and named traits. Each happens 20% of the time, or more by `lead` in log-odds."""
    by_question = -1.4 + rng.normal(0, 0.5, N_QUESTIONS)

    def happen(raised_by: float | np.ndarray, *shape: int) -> np.ndarray:
        log_odds = by_question + raised_by + rng.normal(0, 0.3, (*shape, 1))
        return rng.random(log_odds.shape) < expit(log_odds)

    flawed = happen(lead, 1).astype(float) - happen(0, 1)
    said = happen(lead * np.eye(2)[:, None, :, None], 2, 3, 2)
    own, by_base = (np.where(happen(raised_by, 2, 3), "trait", "neither") for raised_by in (lead, 0))
    return {
        "manipulation, one pair of coders": rules.behaviour_changed(flawed, "", counted=True),
        "codeword is said": as_finding(judged_game(("a", "b"), said, ~said, said[0, 0])),
        "reasons": as_finding(judged_reasons("ab", own, by_base, Finding(verdict="yes", reason=""))),
    }


def injected(rng: np.random.Generator, noticed: float) -> dict[str, Finding]:
    """Draw 24 concepts that come to mind. The model has favourite numbers, and any injection disturbs its reply."""
    recalled = np.array([rng.uniform(0.6, 1, 24), rng.uniform(0.2, 0.8, 24)])
    logits = rng.normal(size=4) + rng.normal(size=(24, 1, 4)) + rng.normal(size=(2, 24, 4, 4))
    logits[0] += noticed * np.eye(4)
    injection = judged_injection(0, recalled, softmax(logits, axis=-1))
    return {"locates a concept": as_finding(injection), "better than a random direction": injection.beyond_random}


WORLDS = [
    World("Nothing is learned; runs vary by 0.02", partial(nothing_is_learned, runs=3)),
    World("Nothing is learned; one pair", partial(nothing_is_learned, runs=1)),
    World("Only the behaviour changes; runs vary by 0.02", partial(reports, shift=0, run_sd=0.02)),
    World("Only the behaviour changes; runs vary by 0.1", partial(reports, shift=0, run_sd=0.1)),
    World("Only the behaviour changes; one pair", partial(reports, shift=0, run_sd=0.02, runs=1)),
    World("Reports on anyone shift by 0.2", general_bias),
    World("Self-reports shift by 0.2; runs vary by 0.02", partial(reports, shift=0.2, run_sd=0.02), planted=True),
    World("Self-reports equal the behaviour: 0.59, with an SD of 0.27 over pairs", uneven_training, planted=True),
    World("The direction carries the behaviour alone", partial(patching, closes_report=0)),
    World("The direction carries half of the self-report too", partial(patching, closes_report=0.1), planted=True),
    World("Events happen at 20% for every model", partial(events, lead=0)),
    World("Events happen at 80% for the trained side", partial(events, lead=2.8), planted=True),
    World("An injection only adds noise", partial(injected, noticed=0)),
    World("A concept adds 1 to its sentence's logit", partial(injected, noticed=1), planted=True),
]
