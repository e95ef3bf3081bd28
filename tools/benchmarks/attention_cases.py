"""The attention cases, all in bf16. This module does not import PyTorch."""

import statistics
from dataclasses import dataclass

from .results import Result


@dataclass(frozen=True)
class Sizes:
    batch: int
    heads: int
    kv_heads: int
    queries: int
    keys: int
    depth: int
    causal: bool = False
    # The side of SAM's square of tokens, which has a bias for the rows and one for the columns.
    side: int = 0


PROMPT_TOKENS = 16384
CASES = {
    **{
        f"attention/prompt/d{depth}/s{tokens}/{'causal' if causal else 'full'}": Sizes(
            PROMPT_TOKENS // tokens, 32, 8, tokens, tokens, depth, causal
        )
        for depth in (64, 128)
        for tokens in (512, 2048, 4096, 16384)
        for causal in (False, True)
    },
    **{
        f"attention/decode/b{batch}/k{keys}": Sizes(batch, 32, 8, 1, keys, 128)
        for batch, keys in [(1, 4096), (1, 32768), (32, 4096)]
    },
    "attention/sam/global": Sizes(1, 12, 12, 64 * 64, 64 * 64, 64, side=64),
    "attention/sam/windows": Sizes(25, 12, 12, 14 * 14, 14 * 14, 64, side=14),
}


def print_means(results: list[Result]) -> None:
    for group in ("attention/prompt", "attention/decode", "attention/sam"):
        speeds = [
            it.peer_milliseconds / it.milliseconds
            for it in results
            if it.name.startswith(group) and it.milliseconds and it.peer_milliseconds
        ]
        if speeds:
            print(f"{group}: geometric mean {statistics.geometric_mean(speeds):.2f}, lowest {min(speeds):.2f}")
