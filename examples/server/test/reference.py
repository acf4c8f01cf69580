#!/usr/bin/env python3
"""Compares the server with the `transformers` library, on real weights, which it downloads.

reference.py check SERVER [FLAG...]   Runs the server under the race checker. Needs only Python.
reference.py record                   Rewrites reference.json. Needs PyTorch and transformers.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
RECORDING = HERE / "reference.json"
MODELS = ["distilbert/distilgpt2", "openai-community/gpt2"]

# Each has the most tokens in its answer. They run together, and end at different steps.
PROMPTS = [
    ("The capital of France is", 24),
    ("A", 32),
    ("def fibonacci(n):\n    if n < 2:\n", 16),
    ("Über den Wolken muß die Freiheit wohl 🙂", 12),
    ("日本の首都は", 9),
    ("The end.<|endoftext|>Scientists said on Monday that", 20),
    ("Thanks for reading, and follow us on Twitter.", 28),
    (" ".join(f"Line {i} is about the number {i * i}." for i in range(20)), 8),
]
# These are only encoded.
TEXTS = [
    "I'll say it's they'RE ''s we've 'd",
    "  two  spaces,\ttabs\t\t and \n\n\nlines \r\n   ",
    "\u00a0no-break \u2003\u2003em\u3000\u2028 \x85\x0b\x1c\u200b\ufeff end",
    "3.14159 1,000,000 ½ ² Ⅷ ٣٤٥ x86_64",
    "e\u0301 ﬁ ǅ Ελληνικά Русский العربية हिन्दी 한국어 ไทย",
    "👩‍👩‍👧 🇫🇷 \x00\x7f \U0010ffff",
    "<|endoftext|><|endoftext| <|endoftext|> !",
    "a" * 101 + "=" * 99,
]


def download(model: str) -> str:
    return subprocess.check_output([HERE.parent / "download", model], text=True).strip()


def record() -> None:
    import torch
    import transformers

    lines = []
    for name in MODELS:
        tokenizer = transformers.AutoTokenizer.from_pretrained(download(name))
        model = transformers.GPT2LMHeadModel.from_pretrained(download(name), dtype=torch.float32)
        for prompt, count in PROMPTS + [(text, 0) for text in TEXTS if name == MODELS[0]]:
            ids = tokenizer(prompt).input_ids
            tokens = []
            if count > 0:
                inputs = tokenizer(prompt, return_tensors="pt")
                output = model.generate(**inputs, max_new_tokens=count, do_sample=False)
                tokens = [t for t in output[0, len(ids) :].tolist() if t != tokenizer.eos_token_id]
            text = tokenizer.decode(tokens, clean_up_tokenization_spaces=False)
            request = {"prompt": prompt, "max_tokens": count}
            answer = {"prompt_tokens": ids, "tokens": tokens, "text": text}
            lines.append(json.dumps({"model": name, "request": request, "answer": answer}))
    source = f"transformers {transformers.__version__}, PyTorch {torch.__version__}, f32, CPU"
    cases = ",\n".join(lines)
    RECORDING.write_text(f'{{"source": "{source}", "cases": [\n{cases}\n]}}\n')


def check(command: list[str], model: str) -> bool:
    cases = [case for case in json.loads(RECORDING.read_text())["cases"] if case["model"] == model]
    run = subprocess.run(
        [*command, "--json", f"--model={download(model)}"],
        input="".join(json.dumps(case["request"]) + "\n" for case in cases),
        env=os.environ | {"SLUICE_OPTIONS": "debug { race_checker: true }"},
        capture_output=True,
        encoding="utf-8",
    )
    answers: dict[int, Any] = {}
    for line in run.stdout.split("\n")[:-1]:
        answer = json.loads(line)
        answers[answer.pop("id")] = answer
    matches = 0
    for number, case in enumerate(cases, start=1):
        if answers.get(number) == case["answer"]:
            matches += 1
        else:
            print(f"{case['request']}\n  gave {answers.get(number)}\n  not  {case['answer']}")
    print(f"{run.stderr}{model}: {matches} of {len(cases)} answers match")
    return 0 < matches == len(cases) and run.returncode == 0 and "race checker" not in run.stderr


if __name__ == "__main__":
    if sys.argv[1:] == ["record"]:
        record()
    elif sys.argv[1:2] == ["check"] and sys.argv[2:]:
        results = [check(sys.argv[2:], model) for model in MODELS]
        sys.exit(0 if all(results) else 1)
    else:
        sys.exit(__doc__)
