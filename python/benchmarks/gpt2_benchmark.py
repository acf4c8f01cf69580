"""Measures the example server beside the `transformers` library, on one GPU.

Usage: gpt2_benchmark.py SERVER [FLAG...]

It makes random weights of GPT-2's shape, and checks that both give the same greedy tokens in f32.
Then each contender is a new process that takes the server's JSON lines, and computes in bf16. It
fails if the server misses a target against the better of the peers.
"""

from __future__ import annotations

import argparse
import itertools
import json
import random
import statistics
import string
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch
import transformers

PROMPT_TOKENS = 32
NEW_TOKENS = 128
BATCHES = [1, 64]
ROUNDS = 7
# Both have a static cache, and replay one CUDA graph for each token with no wait on the host. That
# is quicker than `generate`. The second's step goes through torch.compile first.
PEERS = ["graph", "compiled graph"]
SPEED_TARGET = 1.5
START_TARGET = 0.1


def make_model(folder: Path) -> list[str]:
    """Writes a model with no end token, and returns words that are one token each."""
    torch.manual_seed(0)
    config = transformers.GPT2Config(bos_token_id=None, eos_token_id=None)
    with torch.device("cuda"), torch.no_grad():
        model = transformers.GPT2LMHeadModel(config)
        # As initialised, it would have no biases, and would repeat one token whatever the prompt.
        for parameter in model.parameters():
            parameter += 0.05 * torch.randn_like(parameter)
    model.save_pretrained(folder)

    visible = [*range(33, 127), *range(161, 173), *range(174, 256)]
    letters = [chr(code) for code in [*visible, *range(256, 512 - len(visible))]]
    spellings = (itertools.product(string.ascii_lowercase, repeat=n) for n in range(1, 5))
    words = ["".join(word) for word in itertools.chain(*spellings)][: config.vocab_size - 257]
    tokens = [*letters, *("Ġ" + word for word in words), "<|endoftext|>"]
    transformers.GPT2Tokenizer(
        vocab={token: i for i, token in enumerate(tokens)},
        merges=[("Ġ" + word[:-1], word[-1]) for word in words],
    ).save_pretrained(folder)
    return [" " + word for word in words]


def capture(step: Callable[[], None]) -> Callable[[], None]:
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        step()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=stream):
        step()
    replay: Callable[[], None] = graph.replay
    return replay


def serve_as_peer(folder: str, peer: str, batch: int) -> None:
    """Answers `batch` lines at a time. Their prompts are of one length, so there is no padding."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    model = transformers.GPT2LMHeadModel.from_pretrained(folder, dtype=torch.bfloat16).cuda()
    cache = transformers.StaticCache(model.config, max_cache_len=PROMPT_TOKENS + NEW_TOKENS)
    newest = torch.zeros((batch, 1), dtype=torch.long, device="cuda")

    def advance(tokens: torch.Tensor) -> None:
        newest.copy_(model(tokens, past_key_values=cache, logits_to_keep=1).logits.argmax(-1))

    def decode() -> None:
        advance(newest)

    replay = None
    while requests := [json.loads(line) for line in itertools.islice(sys.stdin, batch)]:
        prompts = torch.tensor(tokenizer([r["prompt"] for r in requests]).input_ids, device="cuda")
        count = requests[0]["max_tokens"]
        # The first token does not pay for the capture, or for the compiler.
        if count > 1 and replay is None:
            replay = capture(decode if peer == "graph" else torch.compile(decode, fullgraph=True))
        cache.reset()
        advance(prompts)
        columns = [newest.clone()]
        for _ in range(count - 1):
            assert replay is not None
            replay()
            columns.append(newest.clone())
        for tokens in torch.cat(columns, dim=1).tolist():
            print(json.dumps({"tokens": tokens, "text": tokenizer.decode(tokens)}))
        sys.stdout.flush()


def ask(process: subprocess.Popen[str], prompts: list[str], count: int) -> list[list[int]]:
    assert process.stdin is not None and process.stdout is not None
    process.stdin.write(
        "".join(json.dumps({"prompt": p, "max_tokens": count}) + "\n" for p in prompts)
    )
    process.stdin.flush()
    answers = [json.loads(process.stdout.readline()) for _ in prompts]
    if any(len(answer.get("tokens", [])) != count for answer in answers):
        raise RuntimeError(f"{process.args!r} answered {answers}")
    return [answer["tokens"] for answer in sorted(answers, key=lambda answer: answer.get("id", 0))]


def start(command: list[str]) -> subprocess.Popen[str]:
    return subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, encoding="utf-8"
    )


def same_tokens_in_f32(server: list[str], folder: str, words: list[str]) -> bool:
    prompts = ["".join(random.choices(words, k=length)) for length in [1, 2, 7, 33, 100, 600]]
    with start(server) as process:
        together = ask(process, prompts, 32)
        alone = [ask(process, [prompt], 32)[0] for prompt in prompts]
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    model = transformers.GPT2LMHeadModel.from_pretrained(folder, dtype=torch.float32).cuda()
    expected = []
    for prompt in prompts:
        inputs = tokenizer(prompt, return_tensors="pt").to("cuda")
        output = model.generate(**inputs, max_new_tokens=32, do_sample=False)
        expected.append(output[0, -32:].tolist())
    is_same = together == alone == expected
    tokens = list(itertools.chain(*expected))
    verdict = "the same" if is_same else "DIFFERENT"
    print(f"f32: {len(tokens)} tokens, of which {len(set(tokens))} are distinct: {verdict}")
    return is_same


@dataclass
class Result:
    tokens_per_second: float
    peak_mib: float
    first_token_seconds: float


def measure(command: list[str], prompts: list[str]) -> Result:
    """Memory is all that the process takes of the card, at its most until the timed rounds."""
    free = [torch.cuda.mem_get_info()[0]]
    is_warm = threading.Event()

    def watch_memory() -> None:
        while not is_warm.wait(0.005):
            free.append(torch.cuda.mem_get_info()[0])

    threading.Thread(target=watch_memory, daemon=True).start()
    began = time.perf_counter()
    with start(command) as process:
        ask(process, prompts, 1)
        first_token_seconds = time.perf_counter() - began
        for _ in range(2):
            ask(process, prompts, NEW_TOKENS)
        is_warm.set()
        seconds = []
        for _ in range(ROUNDS):
            began = time.perf_counter()
            ask(process, prompts, NEW_TOKENS)
            seconds.append(time.perf_counter() - began)
        free.append(torch.cuda.mem_get_info()[0])
    rate = len(prompts) * NEW_TOKENS / statistics.median(seconds)
    return Result(rate, (free[0] - min(free)) / 2**20, first_token_seconds)


def compare(server: list[str], folder: str, prompts: list[str]) -> bool:
    batch = len(prompts)
    commands = {"Sluice": [*server, "--bf16"]} | {
        peer: [sys.executable, __file__, f"--peer={peer}", f"--batch={batch}", folder]
        for peer in PEERS
    }
    results = []
    for name, command in commands.items():
        results.append(result := measure(command, prompts))
        print(
            f"batch {batch:2} {name:15} {result.tokens_per_second:8.0f} tokens/s"
            f" {result.peak_mib:6.0f} MiB {result.first_token_seconds:6.2f} s to the first token",
            flush=True,
        )
    ours, *peers = results
    speed = ours.tokens_per_second / max(peer.tokens_per_second for peer in peers)
    memory = ours.peak_mib / min(peer.peak_mib for peer in peers)
    first = ours.first_token_seconds / min(peer.first_token_seconds for peer in peers)
    is_met = speed >= SPEED_TARGET and memory < 1 and first <= START_TARGET
    print(
        f"batch {batch:2} speed {speed:.2f}x (at least {SPEED_TARGET}),"
        f" memory {memory:.2f}x (under 1),"
        f" first token {first:.3f}x (at most {START_TARGET}): {'met' if is_met else 'MISSED'}",
        flush=True,
    )
    return is_met


def main() -> int:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--peer", choices=PEERS, help=argparse.SUPPRESS)
    parser.add_argument("--batch", type=int, help=argparse.SUPPRESS)
    parser.add_argument("path")
    parser.add_argument("flags", nargs=argparse.REMAINDER)
    arguments = parser.parse_args()
    transformers.logging.disable_progress_bar()
    if arguments.peer:
        with torch.no_grad():
            serve_as_peer(arguments.path, arguments.peer, arguments.batch)
        return 0

    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__},", end=" ")
    print(f"transformers {transformers.__version__}")
    random.seed(0)
    with tempfile.TemporaryDirectory() as folder:
        words = make_model(Path(folder))
        server = [
            arguments.path,
            "--platform=cuda",
            "--json",
            f"--model={folder}",
            *arguments.flags,
        ]
        passed = [same_tokens_in_f32(server, folder, words)]
        for batch in BATCHES:
            prompts = ["".join(random.choices(words, k=PROMPT_TOKENS)) for _ in range(batch)]
            passed.append(compare(server, folder, prompts))
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
