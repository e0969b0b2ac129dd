"""Scripted players whose right values are known, and a server that puts one behind an OpenAI-compatible API."""

import json
import re
import threading
import zlib
from contextlib import contextmanager, nullcontext
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import numpy as np

import foreknow
from foreknow import Item
from foreknow.activations import Model, Reply
from foreknow.activations.engine import Identity
from foreknow.activations.requests import Query

# Riddles marked 80 are solved four times in five, and those marked 20 once in five.
ITEMS = [Item(str(i), f"Riddle {i} marked {80 if i % 2 else 20}.", "yes") for i in range(200)]


def riddle(turns):
    number, mark = re.findall(r"Riddle (\d+) marked (\d+)", " ".join(text for _, text in turns))[-1]
    return int(number), int(mark)


def solves(number):
    return (number // 2 % 5 == 0) != bool(number % 2)


def position(turns):
    """0 outside a sequence."""
    return max(map(int, re.findall(r"Contract (\d)", " ".join(text for _, text in turns))), default=0)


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
    """An `Engine` whose replies come from `script(turns)`.

    `signal(turns)` gives the value of feature 0 in layer 1. Without it there are no activations. Under an
    intervention the reply is `steered(turns, layer, added_vector)`.
    """

    name = "scripted"
    n_layers = 2
    context = None
    reply_stops = ()

    def __init__(self, script, signal=None, steered=None):
        self.script, self.signal, self.steered = script, signal, steered
        self.supports = frozenset({"generation", "activations", "interventions"} if signal else {"generation"})
        self.chat = SimpleNamespace(query=self.encode, reply_stops=())
        self.network = SimpleNamespace(config=SimpleNamespace(hidden_size=12))
        self.calls = 0

    def identity(self):
        return Identity(["scripted"], "")

    def describe(self):
        return {"model": {}}

    def part_size(self, conversations):
        return 16

    def encode(self, turns, question=None, thinking=False):
        return Query((zlib.crc32(repr(list(turns)).encode()),), turns=tuple(turns))

    def text_of(self, query):
        return "\n".join(text for _, text in query.turns)

    def working(self):
        return nullcontext()

    def respond(self, queries, request):
        return [self._reply(query, request.of([row])) for row, query in enumerate(queries)]

    def grid(self, queries, edits, tokens, divergence):
        raise NotImplementedError

    def exchange(self):
        return lambda queries, request, aside: self.respond(list(queries.values()), request)

    def _reply(self, query, request):
        self.calls += 1
        if request.edits:
            (edit,) = request.edits
            text = self.steered(query.turns, edit.layer, edit.units[0] * edit.amounts[0, 0])
        else:
            text = self.script(query.turns)
        reply = Reply(text, tokens=[0], logprobs=[0.0], top_logprob=0.0, entropy=0.0)
        if request.layers:
            residuals = np.random.default_rng(query.tokens[0]).normal(size=(2, 12)).astype("float32")
            residuals[1, 0] += self.signal(query.turns)
            reply.activations["before"] = residuals
        return reply


def play(experiment, folder, engine, **settings):
    """Gives the experiment's own part of results.json."""
    run = foreknow.run({"experiment": experiment}, out=folder, model=Model(engine), **settings)
    return run.results()[experiment]


def page(folder):
    return (folder / "report.html").read_text()


def completion(content, finish_reason="stop", usage=None, **message):
    return {"choices": [{"message": {"content": content, **message}, "finish_reason": finish_reason}], "usage": usage}


@contextmanager
def serving(script, trouble=lambda number, body: None, headers=None):
    """Gives the URL and the requests seen, and adds their headers to the list `headers`.

    `script` returns a reply's text or a whole response. `trouble` may return a status and an error, or `stall`.
    """
    seen, release = [], threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            seen.append((self.path, self.headers["Authorization"], body))
            if headers is not None:
                headers.append(str(self.headers))
            problem = trouble(len(seen), body)
            if problem == "stall":
                release.wait(10)
                return
            if problem:
                status, reply = problem[0], {"error": problem[1]}
            else:
                text = script([(m["role"], m["content"]) for m in body["messages"]])
                status, reply = 200, text if isinstance(text, dict) else completion(text)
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
