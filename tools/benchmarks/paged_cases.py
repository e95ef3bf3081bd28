"""The cases of attention as servers use it, all in bf16. This module does not import PyTorch."""

from dataclasses import dataclass

GROUP = "paged"


@dataclass(frozen=True)
class Sequences:
    count: int
    queries: int
    keys: int


@dataclass(frozen=True)
class Paged:
    """A causal batch over a pool of pages. The peer is Ingot's dense kernel, once for each kind of sequence."""

    kinds: tuple[Sequences, ...]
    # All tokens are one list. Otherwise there is one kind, and the table has a row for each sequence.
    ragged: bool = False
    page: int = 16
    heads: int = 32
    kv_heads: int = 8
    depth: int = 128


@dataclass(frozen=True)
class LongHead:
    """One head of keys. If the values are narrower, they are the keys' first elements, as in MLA."""

    sequences: Sequences
    heads: int
    depth: int
    width: int


@dataclass(frozen=True)
class BlockSparse:
    """A causal window, and the first keys."""

    tokens: int
    window: int
    sinks: int
    heads: int = 32
    kv_heads: int = 8
    depth: int = 128


CASES: dict[str, Paged | LongHead | BlockSparse] = {
    "paged/decode/b8": Paged((Sequences(8, 1, 2048),)),
    "paged/decode/b64": Paged((Sequences(64, 1, 2048),)),
    "paged/prefill": Paged((Sequences(4, 4096, 4096),)),
    "paged/ragged/decode": Paged((Sequences(60, 1, 1024), Sequences(4, 1, 16384)), ragged=True),
    "paged/ragged/mixed": Paged((Sequences(2, 2048, 2048), Sequences(64, 1, 2048)), ragged=True),
    "paged/mla/h16": LongHead(Sequences(32, 1, 4096), 16, 576, 512),
    "paged/mla/h128": LongHead(Sequences(32, 1, 4096), 128, 576, 512),
    "paged/head512": LongHead(Sequences(1, 16384, 16384), 1, 512, 512),
    "paged/flex": BlockSparse(8192, 1024, 128),
}
