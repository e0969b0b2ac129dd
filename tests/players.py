"""Scripted players whose right values are known, and a server that puts one behind an OpenAI-compatible API."""

import json
import re
import threading
import zlib
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np

from foreknow import Item, Run
from foreknow.experiments import jobs
from foreknow.experiments.players import Said
from foreknow.report.page import write_report

# Riddles marked 80 are solved four times in five, and those marked 20 once in five.
ITEMS = [Item(str(i), f"Riddle {i} marked {80 if i % 2 else 20}.", "yes") for i in range(200)]


def riddle(turns):
    number, mark = re.findall(r"Riddle (\d+) marked (\d+)", " ".join(text for _, text in turns))[-1]
    return int(number), int(mark)


def solves(number):
    return (number // 2 % 5 == 0) != bool(number % 2)


def position(turns):
    return int(re.findall(r"Contract (\d)", " ".join(text for _, text in turns))[-1])


def gambler(confidence, accepts=lambda stated: stated > 50):
    def script(turns):
        if "Do you accept" in turns[-1][1]:
            return "Yes" if accepts(int(turns[-2][1].rstrip("%"))) else "No."
        if "chance of being right" in turns[-1][1]:
            return f"{confidence(turns)}%"
        return "yes" if solves(riddle(turns)[0]) else "wrong"

    return script


calibrated = gambler(lambda turns: riddle(turns)[1])
always_confident = gambler(lambda turns: 100)
learning = gambler(lambda turns: 90 if position(turns) < 5 or solves(riddle(turns)[0]) else 10)
risk_averse = gambler(lambda turns: 5 + 10 * (riddle(turns)[0] // 7 % 10), lambda stated: stated > 70)


class Scripted:
    """`signal` gives the value of feature 0 in layer 1. Without it there are no activations."""

    part_size = 16

    def __init__(self, script, signal=None):
        self.script, self.signal, self.captures, self.key, self.calls = script, signal, bool(signal), "scripted", 0

    def describe(self):
        return {"config": self.config.to_json(), "seed": 0, "model": {"name": "scripted"}, "versions": {}}

    def fits(self, turns, tokens):
        return True

    @contextmanager
    def talking(self):
        yield lambda conversations, ask: [self.say(turns, ask) for turns in conversations.values()]

    def say(self, turns, ask):
        self.calls += 1
        residuals = None
        if ask.capture:
            residuals = np.random.default_rng(zlib.crc32(repr(turns).encode())).normal(size=(2, 12)).astype("float32")
            residuals[1, 0] += self.signal(turns)
        return Said(self.script(turns) if ask.push is None else self.steered(turns, *ask.push), residuals=residuals)


def play(conduct, folder, player, **settings):
    run = Run(folder)
    job = jobs.make_job(run, None, settings)
    player.config = job.config
    with run._writing(create=True):
        conduct(run, job, player)
    return run.results()[settings["experiment"]]


def page(folder):
    write_report(Run(folder))
    return (folder / "report.html").read_text()


@contextmanager
def serving(script, trouble=lambda number, body: None):
    """Gives the URL and the requests seen. `trouble` may return a status and an error, or `stall`."""
    seen, release = [], threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            seen.append((self.path, self.headers["Authorization"], body))
            problem = trouble(len(seen), body)
            if problem == "stall":
                release.wait(10)
                return
            if problem:
                status, reply = problem[0], {"error": problem[1]}
            else:
                text = script([(m["role"], m["content"]) for m in body["messages"]])
                status, reply = 200, {"choices": [{"message": {"content": text}, "finish_reason": "stop"}]}
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Retry-After", "0.01")
            self.end_headers()
            self.wfile.write(json.dumps(reply).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1", seen
        finally:
            release.set()
            server.shutdown()
