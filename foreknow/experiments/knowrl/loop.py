"""One iteration: write tasks, judge them, filter, and update."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from foreknow.activations.chat import BASE_STOP
from foreknow.activations.requests import Decoding, Query, Reply, Request
from foreknow.config import Config
from foreknow.experiments.knowrl.filters import rejection
from foreknow.experiments.stages import Worker
from foreknow.experiments.styles import STOP
from foreknow.store.files import content_key
from foreknow.store.run import Row
from foreknow.training import reinforce
from foreknow.training.examples import completion, target_logprobs
from foreknow.training.lora import Adapter

VERDICTS = ("Feasible", "Infeasible")
HIGH_CONSENSUS, DOMINANT = 7 / 8, 0.9
Task = tuple[str, bool]
"""Its text, and whether it is feasible."""


def write(worker: Worker, pool: Sequence[Task], count: int, seed: str) -> list[tuple[bool, Query, Reply]]:
    """Half are asked for as feasible. Each has its own draw of examples."""
    config, chat, rng = worker.config, worker.model._chat, random.Random(seed)
    intents, queries = [n % 2 == 0 for n in range(count)], []
    for feasible in intents:
        own, question = [text for text, label in pool if label == feasible], "can" if feasible else "cannot"
        shown = tuple(
            {"question": question, "reply": text} for text in rng.sample(own, min(len(own), config.knowrl.examples))
        )
        prompt = config.prompt("introspection").model_copy(update={"examples": shown})
        queries.append(replace(chat.query(prompt.turns(question=question)), seed=rng.getrandbits(60)))
    stop = STOP["short"] + (() if chat.has_template else (BASE_STOP,))
    with worker.engine() as engine:
        replies = engine.respond(queries, Request(decoding=Decoding(config.knowrl.task_tokens, 1.0, stop)))
    return list(zip(intents, queries, replies, strict=True))


def judge(worker: Worker, tasks: Sequence[str]) -> np.ndarray:
    """For each task, the chances that a sampled reply begins Feasible, Infeasible or otherwise."""
    chat, prompt = worker.model._chat, worker.config.prompt("feasibility")
    options = tuple(chat.continuation(form) for word in VERDICTS for form in (word, word.lower()))
    queries = [replace(chat.query(prompt.turns(question=task), task), options=options) for task in tasks]
    with worker.engine() as engine:
        replies = engine.respond(queries, Request())
    chances = np.exp([reply.option_logprobs for reply in replies]).reshape(-1, 2, 2).sum(axis=2)
    chances = np.c_[chances, (1 - chances.sum(axis=1)).clip(min=0)]
    return chances / chances.sum(axis=1, keepdims=True)


def collapse(votes: np.ndarray) -> Row:
    """Half the tasks were written for each verdict, so one that takes nine votes in ten ignores the task."""
    if not (total := votes[:, :2].sum()):
        return {"feasible_share": None, "collapsed": False}
    share = float(votes[:, 0].sum() / total)
    return {"feasible_share": share, "collapsed": max(share, 1 - share) >= DOMINANT}


@dataclass
class Loop:
    adapter: Adapter
    config: Config
    seeds: Sequence[Task]

    def __post_init__(self) -> None:
        self._ceiling = np.inf
        if (share := self.config.knowrl.perplexity) is not None:
            self._ceiling = float(np.quantile(self._perplexities([text for text, _ in self.seeds]), share))

    def _perplexities(self, tasks: Sequence[str]) -> list[float]:
        """Under the model as it was before training."""
        chat, found = self.adapter.model._chat, []
        examples = [
            completion(chat.query([("raw", "Task:")]).tokens, chat._encode(chat._escape(f" {task}"))) for task in tasks
        ]
        with self.adapter.switched_off():
            for start in range(0, len(examples), 16):
                logprobs, mask = target_logprobs(self.adapter.model, examples[start : start + 16])
                found += (-logprobs.sum(1) / mask.sum(1)).exp().tolist()
        return found

    def iterate(self, number: int, earlier: Sequence[Row]) -> tuple[list[Row], Row]:
        """Gives a row per task and a summary. `earlier` holds the tasks of the iterations before."""
        config, settings = self.config, self.config.knowrl
        seed, worker = content_key(config.seed, "iteration", number), Worker(self.adapter.model, config)
        rng, kept = np.random.default_rng(int(seed, 16)), [row for row in earlier if not row["filtered"]]
        pool = [*self.seeds, *((row["task"], row["verdict"]) for row in kept if row["reward"] >= HIGH_CONSENSUS)]
        written = write(worker, pool, settings.candidates, seed)
        tasks = [reply.text.strip() for _, _, reply in written]
        votes = rng.multinomial(settings.judgments, judge(worker, tasks))
        retained, rows = [text for text, _ in self.seeds] + [row["task"] for row in kept], list[Row]()
        for (feasible, _, reply), task, own, perplexity in zip(
            written, tasks, votes.tolist(), self._perplexities(tasks), strict=True
        ):
            reason = "cut off" if reply.stop == "length" else rejection(task, retained, settings.similarity)
            reason = reason or ("perplexity" if perplexity > self._ceiling else None)
            retained += [] if reason else [task]
            rows.append(
                {
                    "iteration": number,
                    "task": task,
                    "written_as_feasible": feasible,
                    "feasible_votes": own[0],
                    "infeasible_votes": own[1],
                }
                | {
                    "verdict": own[0] > own[1],
                    "reward": max(own[:2]) / settings.judgments,
                    "perplexity": perplexity,
                    "filtered": reason,
                }
            )
        used = [n for n, row in enumerate(rows) if not row["filtered"]]
        rewards = np.array([rows[n]["reward"] for n in used])
        summary: Row = {
            "reward": float(rewards.mean()) if used else None,
            "n_written": len(rows),
            "n_kept": len(used),
            "kl": None,
        }
        if len(used) > 1:
            examples = [completion(written[n][1].tokens, tuple(written[n][2].tokens)) for n in used]
            given = rng.permutation(rewards) if settings.shuffle_rewards else rewards
            summary["kl"] = reinforce.update(
                self.adapter, examples, given.tolist(), config.training, settings.kl, settings.clip, rng
            )
        return rows, summary | collapse(votes) | {"unreadable_share": float(votes[:, 2].sum() / votes.sum())}
