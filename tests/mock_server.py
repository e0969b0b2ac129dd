"""A small model behind the completions API of vLLM or of llama.cpp, on loopback."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import tiny
import torch


class MockServer:
    """Change its attributes to make it misbehave. `tamper(body, response)` may return another status and response."""

    def __init__(self, module=None, kind="vllm"):
        self.module, self.kind, self.tokenizer = module or tiny.module(), kind, tiny.tokenizer()
        self.names, self.end_tokens = ["tiny"], {1}
        self.tamper = lambda body, response: None
        self.bodies, self.headers, self.url = [], [], None
        self._turn = threading.Lock()

    @torch.no_grad()
    def write(self, prompt, most, temperature, seed, end_tokens):
        generator, tokens, logprobs, cache = torch.Generator().manual_seed(seed), [], [], None
        while len(tokens) < most and not set(tokens[-1:]) & end_tokens:
            output = self.module(torch.tensor([tokens[-1:] or prompt]), past_key_values=cache, use_cache=True)
            cache, step = output.past_key_values, output.logits[0, -1].float().log_softmax(-1)
            chances = (step / (temperature or 1)).softmax(-1)
            tokens.append(int(chances.multinomial(1, generator=generator) if temperature else step.argmax()))
            logprobs.append(float(step[tokens[-1]]))
        return tokens, logprobs

    def complete(self, body):
        ends = self.end_tokens | set(body.get("stop_token_ids", ()))
        most = body["max_tokens" if self.kind == "vllm" else "n_predict"]
        with self._turn:
            tokens, logprobs = self.write(body["prompt"], most, body["temperature"], body["seed"], ends)
            text = self.tokenizer.decode(tokens, skip_special_tokens=True)
        if self.kind == "vllm":
            choice = {"text": text, "token_ids": tokens, "logprobs": {"token_logprobs": logprobs}}
            return {"choices": [choice | {"finish_reason": "stop" if tokens[-1] in ends else "length"}]}
        # llama.cpp gives no log-probability for some tokens.
        scored = [{"id": token, "logprob": value} for token, value in zip(tokens, logprobs, strict=True) if token % 10]
        return {"content": text, "tokens": tokens, "completion_probabilities": scored, "truncated": False}


class _ManyAtOnce(ThreadingHTTPServer):
    request_queue_size = 128


@contextmanager
def serving(module=None, kind="vllm", path="/v1"):
    mock = MockServer(module, kind)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            cards = [{"id": name, "owned_by": kind} for name in mock.names]
            self.send(*((200, {"data": cards}) if self.path == f"{path}/models" else (404, {"error": "Not found"})))

        def do_POST(self):
            assert self.path == (f"{path}/completions" if kind == "vllm" else "/completion")
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            mock.bodies.append(body)
            response = mock.complete(body)
            self.send(*(mock.tamper(body, response) or (200, response)))

        def send(self, status, response):
            mock.headers.append(str(self.headers))
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Retry-After", "0.01")
            self.end_headers()
            self.wfile.write(json.dumps(response).encode())

        def log_message(self, *_):
            pass

    with _ManyAtOnce(("127.0.0.1", 0), Handler) as server:
        server.handle_error = lambda *_: None  # A client that has failed hangs up on its other requests.
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        mock.url = f"http://127.0.0.1:{server.server_port}{path}"
        try:
            yield mock
        finally:
            server.shutdown()
