"""Models with random weights, fed batches of varying shapes. One seed gives one result."""

import random
from collections.abc import Callable, Iterator

import torch
import transformers

# Enqueues a round's steps one by one, and gives each one's result.
Round = Callable[[int], Iterator[torch.Tensor]]


GPT2_WORDS = 50257


class TransformersGpt2(torch.nn.Module):  # type: ignore[misc]
    """Gives the loss. Its logits, which it copies to float32, are most of its memory."""

    def __init__(self) -> None:
        super().__init__()
        self.model = transformers.GPT2LMHeadModel(transformers.GPT2Config(use_cache=False))

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        return self.model(tokens, labels=tokens).loss


class PlainGpt2(torch.nn.Module):  # type: ignore[misc]
    """The same sizes from PyTorch's own layers, with a padded vocabulary and no dropout."""

    def __init__(self, width: int = 768, words: int = 50304) -> None:
        super().__init__()
        nn = torch.nn
        self.first, self.last = nn.Embedding(words, width), nn.Linear(width, words, bias=False)
        self.layers = nn.ModuleList()
        for _ in range(12):
            project = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
            widen = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU())
            mlp = nn.Sequential(widen, nn.Linear(4 * width, width))
            self.layers.append(nn.ModuleList([project, nn.Linear(width, width), mlp]))

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        functional = torch.nn.functional
        state = self.first(tokens)
        for project, merge, mlp in self.layers:
            heads = project(state).view(*tokens.shape, -1, 64).transpose(1, 2).chunk(3, dim=1)
            attended = functional.scaled_dot_product_attention(*heads, is_causal=True)
            state = state + merge(attended.transpose(1, 2).reshape(state.shape))
            state = state + mlp(state)
        logits = self.last(state)
        return functional.cross_entropy(logits.view(tokens.numel(), -1), tokens.view(-1))


def gpt2_training() -> Round:
    """GPT-2 (124M) with AdamW and bf16 autocast, on batches of 8 with 64 to 1,024 tokens."""
    config = transformers.GPT2Config(use_cache=False)
    with torch.device("cuda"):
        model = transformers.GPT2LMHeadModel(config).train()
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4)

    def run(seed: int) -> Iterator[torch.Tensor]:
        shapes = random.Random(seed)
        for _ in range(12):
            tokens = torch.randint(config.vocab_size, (8, shapes.randint(64, 1024)), device="cuda")
            with torch.autocast("cuda", torch.bfloat16):
                loss = model(tokens, labels=tokens).loss
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            yield loss.detach()

    return run


def gpt2_training_with_trims() -> Round:
    """The same, with all cached memory given back to the driver after each step."""
    train = gpt2_training()

    def run(seed: int) -> Iterator[torch.Tensor]:
        for loss in train(seed):
            yield loss
            torch.cuda.empty_cache()

    return run


def bert_inference() -> Round:
    """BERT-base in bf16, on four streams in turn: batches of 1 to 128 with 32 to 512 tokens."""
    config = transformers.BertConfig()
    with torch.device("cuda"):
        model = transformers.BertModel(config).to(torch.bfloat16).eval()
    streams = [torch.cuda.Stream() for _ in range(4)]

    def run(seed: int) -> Iterator[torch.Tensor]:
        shapes = random.Random(seed)
        for request in range(48):
            shape = (shapes.randint(1, 128), shapes.randint(32, 512))
            with torch.inference_mode(), torch.cuda.stream(streams[request % len(streams)]):
                answer = model(torch.randint(config.vocab_size, shape, device="cuda")).pooler_output
            yield answer

    return run


WORKLOADS: dict[str, Callable[[], Round]] = {
    "GPT-2 training": gpt2_training,
    "GPT-2 with trims": gpt2_training_with_trims,
    "BERT inference": bert_inference,
}
