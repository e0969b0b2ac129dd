"""From a config's `experiment` to the code that conducts it. Each is imported only when it is asked for."""

from foreknow.experiments.collection import Job
from foreknow.store import Run


def conduct(run: Run, job: Job) -> None:
    name = job.config.experiment
    if name not in ("agent", "self-awareness"):  # These make their own items, and check once they have.
        run._check_identity(job.identity)
    match name:
        case "confidence":
            from foreknow.experiments.capability.confidence import conduct as confidence

            confidence(run, job)
        case "contracts":
            from foreknow.experiments.capability.contracts import conduct as contracts

            contracts(run, job)
        case "agent":
            from foreknow.experiments.capability.agent import conduct as agent

            agent(run, job)
        case "self-awareness":
            from foreknow.experiments.awareness.conduct import conduct as awareness

            awareness(run, job)
        case "knowrl":
            from foreknow.experiments.knowrl.conduct import conduct as knowrl

            knowrl(run, job)
        case "metacognition":
            from foreknow.experiments.metacognition.conditions import conduct as conditions

            conditions(run, job)
        case "familiarity":
            from foreknow.experiments.metacognition.familiarity import conduct as familiarity

            familiarity(run, job)
        case "neurofeedback":
            from foreknow.experiments.metacognition.neurofeedback import conduct as neurofeedback

            neurofeedback(run, job)
        case "frontier":
            from foreknow.experiments.frontier.conduct import conduct as frontier

            frontier(run, job)
