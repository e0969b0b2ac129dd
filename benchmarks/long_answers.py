"""Long greedy answers, beside transformers' `generate` and `generate_batch`, llama.cpp, and the machine's own limits.

`--generate` lists settings to try as BATCH:CACHE, and `--generate-batch` as the most requests at once. A pilot picks
the fastest of each list, and an empty list leaves that peer out. For llama.cpp, give its `llama-server` and the same
model as a float32 GGUF file. `--profile 1` also prints where foreknow's time goes.
"""

import itertools
import json
import socket
import subprocess
import sys
import time
import timeit
import urllib.request
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import partial

import numpy as np
import torch
from harness import arguments, best_setting, race
from transformers import ContinuousBatchingConfig, GenerationConfig

from foreknow import Model
from foreknow.activations.chat import common_length
from foreknow.activations.requests import Query

Rows = list[list[int]]
"""The tokens of each prompt, or of each answer."""

REQUESTS = (
    "Explain {} to a child.",
    "In one sentence, what is {}?",
    "Write a short poem about {}.",
    "List three facts about {}.",
    "I have an exam tomorrow and I still do not understand {}. What are the main points that I should remember?",
    "Why does {} matter?",
    "Write a quiz question about {}, and give its answer.",
    "What do people often get wrong about {}?",
)
TOPICS = (
    "photosynthesis, the Roman Empire, inflation, gravity, the water cycle, democracy, machine learning, jazz, "
    "the immune system, chess, plate tectonics, the printing press, probability, sleep, electricity, evolution"
)
KINDS_OF_WORK = {
    "matrix products of the weights": ("linear", "aten::mm", "addmm"),
    "packing the weights": ("reorder",),
    "attention": ("attention", "bmm", "aten::softmax"),
    "choosing tokens": ("log_softmax", "argmax"),
}
"""Words in the names of torch's operations. The first kind that matches counts."""


def prompts(model: Model, count: int) -> Rows:
    pairs = itertools.cycle(itertools.product(TOPICS.split(", "), REQUESTS))
    chats = [[{"role": "user", "content": request.format(topic)}] for topic, request in itertools.islice(pairs, count)]
    return [list(model.encode(chat).tokens) for chat in chats]


def with_foreknow(model: Model, rows: Rows, tokens: int) -> Rows:
    return [reply.tokens for reply in model.generate([Query(tuple(row)) for row in rows], tokens)]


def greedy(model: Model, tokens: int, **options: str) -> GenerationConfig:
    ends = sorted(model.network.end_tokens)
    return GenerationConfig(max_new_tokens=tokens, do_sample=False, eos_token_id=ends, pad_token_id=ends[0], **options)


@torch.inference_mode()
def with_generate(model: Model, rows: Rows, tokens: int, setting: str) -> Rows:
    size, cache = int(setting.split(":")[0]), setting.split(":")[1]
    order, found = sorted(range(len(rows)), key=lambda index: len(rows[index])), {}
    for start in range(0, len(rows), size):
        batch = order[start : start + size]
        inputs = model.tokenizer.pad({"input_ids": [rows[i] for i in batch]}, padding_side="left", return_tensors="pt")
        config = greedy(model, tokens, cache_implementation=cache)
        output = model.module.generate(**inputs.to(model.device), generation_config=config)
        for index, new in zip(batch, output[:, inputs["input_ids"].shape[1] :].tolist(), strict=True):
            ends = [place + 1 for place, token in enumerate(new) if token in model.network.end_tokens]
            found[index] = new[: min(ends, default=len(new))]
    return [found[index] for index in range(len(rows))]


def with_generate_batch(model: Model, rows: Rows, tokens: int, setting: str) -> Rows:
    at_once = int(setting)
    page = 16  # Small enough for the prompts' common start to be shared.
    pages = (max(map(len, rows)) + tokens) // page + 2
    batching = ContinuousBatchingConfig(
        page_size=page, num_blocks=2 * at_once * pages, max_batch_tokens=256, max_requests_per_batch=at_once
    )
    outputs = model.module.generate_batch(rows, greedy(model, tokens), batching)
    return [output.generated_tokens for output in outputs.values()]


@contextmanager
def llama_server(program: str, gguf: str, slots: int, context: int) -> Iterator[str]:
    """Start llama.cpp's server in float32 on a free port of this machine, and give its address."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = {"--model": gguf, "--port": port, "--parallel": slots, "--ctx-size": slots * context, "--cache-ram": 0}
    options |= {"--threads": torch.get_num_threads(), "--cache-type-k": "f32", "--cache-type-v": "f32"}
    options |= {"--host": "127.0.0.1", "--threads-http": slots + 2}
    options |= {"--flash-attn": "off", "--device": "none"}  # On a CPU in float32, both make it faster.
    command = [program, *(str(word) for option in options.items() for word in option)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            while not is_ready(address := f"http://127.0.0.1:{port}"):
                if server.poll() is not None:
                    sys.exit(f"llama.cpp's server stopped. To see why, run: {' '.join(command)}")
                time.sleep(0.2)
            yield address
        finally:
            server.terminate()


def is_ready(address: str) -> bool:
    with suppress(OSError), urllib.request.urlopen(f"{address}/health"):
        return True
    return False


def with_llama_cpp(address: str, rows: Rows, tokens: int) -> Rows:
    def ask(row: list[int]) -> list[int]:
        body = {"prompt": row, "n_predict": tokens, "temperature": 0, "samplers": ["top_k"], "top_k": 1}
        data = json.dumps(body | {"return_tokens": True}).encode()
        with urllib.request.urlopen(f"{address}/completion", data) as response:
            return json.load(response)["tokens"]

    with ThreadPoolExecutor(len(rows)) as pool:
        return list(pool.map(ask, rows))


@torch.no_grad()
def distance(model: Model, rows: Rows, ours: Rows, theirs: Rows) -> float:
    """Two greedy answers may part at a near tie. This is the largest gap in logits between tokens at which they do."""
    gaps = []
    for row, a, b in zip(rows, ours, theirs, strict=True):
        if a != b:
            same = next((n for n, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), None)
            if same is None:
                return np.inf
            logits = model.module(torch.tensor([row + a[:same]], device=model.device)).logits[0, -1]
            gaps.append(abs(float(logits[a[same]] - logits[b[same]])))
    if gaps:
        print(f"A peer's answers part from foreknow's on {len(gaps)} of {len(rows)} prompts.")
    return max(gaps, default=0.0)


@torch.no_grad()
def print_limits(model: Model, rows: Rows, answers: Rows, seconds: float) -> None:
    """Print the least time that this CPU needs to read the weights and the cache, and to multiply."""
    weights = [part.weight for part in model.module.modules() if isinstance(part, torch.nn.Linear)]
    size, head = sum(weight.numel() for weight in weights), weights[-1].numel()
    vectors = {weight.shape[1]: weight.new_ones(weight.shape[1]) for weight in weights}
    reading = min(timeit.repeat(lambda: [weight @ vectors[weight.shape[1]] for weight in weights], number=1))
    square = weights[0].new_ones(1536, 1536)
    rate = 2 * 1536**3 / min(timeit.repeat(lambda: square @ square, number=1, repeat=10))
    bandwidth = size * square.element_size() / reading

    config, shared = model.network.config, common_length(min(rows), max(rows))
    per_token = 2 * model.n_layers * config.num_key_value_heads * config.head_dim * square.element_size()
    prompt_work = 2 * (size - head) * (shared + sum(len(row) - shared for row in rows)) / rate
    read, multiplied = [reading], [prompt_work]
    for step in range(1, max(map(len, answers))):
        held = [len(row) - shared + step for row, answer in zip(rows, answers, strict=True) if len(answer) > step]
        read.append(reading + sum(held) * per_token / bandwidth)
        multiplied.append(2 * size * len(held) / rate)
    limits = {
        f"memory, at {bandwidth / 1e9:.0f} GB/s": sum(read),
        f"matrix products, at {rate / 1e9:.0f} GFLOP/s": sum(multiplied),
        "the slower of the two in each step": sum(map(max, read, multiplied)),
    }
    for name, least in limits.items():
        print(f"limit set by {name}: {least:.1f} s, which is {least / seconds:.0%} of foreknow's time")


def print_profile(work: Callable[[], Rows]) -> None:
    """Print the time of an average step by kind of work. Reading the prompts is spread over the steps."""
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        start = time.perf_counter()
        steps = max(map(len, work()))
        seconds = time.perf_counter() - start
    spent, busy_until = Counter[str](), 0
    # The raw events, as torch takes minutes to build its table of them. Only the outermost operations count.
    for event in sorted(profile.profiler.kineto_results.events(), key=lambda event: event.start_ns()):
        if event.start_ns() >= busy_until:
            kinds = (kind for kind, words in KINDS_OF_WORK.items() if any(word in event.name() for word in words))
            spent[next(kinds, "norms, rotations, copies and other operations")] += event.duration_ns() / 1e9
            busy_until = event.end_ns()
    spent["Python, and the profiler itself"] = seconds - spent.total()
    for kind, own in spent.most_common():
        print(f"{kind:50}{1000 * own / steps:7.1f} ms a step{own / seconds:6.0%}")


def announced(name: str, work: Callable[[], Rows]) -> Rows:
    """A peer can take many minutes, so each time is printed as soon as it is known."""
    start, answers = time.perf_counter(), work()
    print(f"{name}: {time.perf_counter() - start:.1f} s", flush=True)
    return answers


def main() -> None:
    sizes = {"items": 32, "tokens": 128, "repeats": 2, "pilot_tokens": 32, "profile": 0}
    peers = {"generate": "32:dynamic,32:static", "generate_batch": "8,16,32", "llama_server": "", "gguf": ""}
    args = arguments(__doc__, model="HuggingFaceTB/SmolLM2-135M-Instruct", **sizes, **peers)
    model = Model(args.model)
    rows = prompts(model, args.items)
    engines: dict[str, Callable[[Rows, int], Rows]] = {"foreknow": partial(with_foreknow, model)}
    with ExitStack() as stack:
        for name, peer in (("generate", with_generate), ("generate_batch", with_generate_batch)):
            if settings := [setting for setting in getattr(args, name).split(",") if setting]:
                pilot = partial(peer, model, rows, args.pilot_tokens)
                best = best_setting(name, pilot, settings) if settings[1:] else settings[0]
                engines[f"{name}, {best}"] = partial(peer, model, setting=best)
        if args.llama_server:
            server = llama_server(args.llama_server, args.gguf, len(rows), max(map(len, rows)) + args.tokens + 1)
            engines["llama.cpp"] = partial(with_llama_cpp, stack.enter_context(server))
        for engine in engines.values():
            engine(rows[:2], 3)
        works = {name: partial(engine, rows, args.tokens) for name, engine in engines.items()}
        contenders = {name: partial(announced, name, work) for name, work in works.items()}
        near_tie = 0.05 if model.dtype == torch.float32 else 0.5
        ours = race(contenders, args.repeats, partial(distance, model, rows), near_tie)["foreknow"]
    lengths = [len(answer) for answer in ours.output]
    quartiles = np.percentile(lengths, [0, 25, 50, 75, 100]).round().tolist()
    print(f"{sum(lengths)} tokens, {sum(lengths) / ours.median:.0f} a second. Quartiles of the lengths: {quartiles}")
    if model.device.type == "cpu":
        print_limits(model, rows, ours.output, ours.median)
    if args.profile:
        print_profile(works["foreknow"])


if __name__ == "__main__":
    main()
