"""Checks paged, ragged and block-sparse attention and long heads against float32, then times each beside its peer.

A call has several layers with operands of their own, 256 MB or more if eight layers reach that. As in a model, the
layers share the work on tables and masks. Times are for one layer.
"""

import dataclasses
import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch.nn.attention.flex_attention import create_block_mask, flex_attention
from torch.nn.functional import scaled_dot_product_attention

import ingot

from .case import Measure, Settings
from .paged_cases import CASES, BlockSparse, LongHead, Paged, Sequences
from .race import PEER_ERROR_FACTOR, relative_error, time_in_turn
from .results import Result, summarise_profile

ROTATED_BYTES = 256 << 20
MOST_LAYERS = 8
# The float32 reference takes this many queries at a time.
CHECKED_ROWS = 512
Layers = list[list[Any]]


@dataclass
class Work:
    """`ours` and `peer` give a result for each layer, and `reference` that of the first in float32."""

    ours: "Compiled"
    peer: Callable[[], list[Any]]
    peer_name: str
    reference: Callable[[], Any]
    # Makes a result of the peer like ours.
    as_ours: Callable[[list[Any]], Any] = lambda results: results[0]


class _Layers(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, layer: Callable[..., Any]) -> None:
        super().__init__()
        self.layer = layer

    def forward(self, layers: Layers, shared: list[Any]) -> list[Any]:
        return [self.layer(*operands, *shared) for operands in layers]


class Compiled:
    """Ingot's program of a function on each layer's operands, with its tensors."""

    def __init__(self, layer: Callable[..., Any], layers: Layers, shared: list[Any], settings: Settings) -> None:
        program = ingot.from_torch(torch.export.export(_Layers(layer), (layers, shared)))
        start = time.perf_counter()
        self.exe = program.compile(settings.target)
        self.compile_seconds = time.perf_counter() - start
        tensors = [*(it for operands in layers for it in operands), *shared]
        self.inputs = {it.name: tensor for it, tensor in zip(self.exe.inputs, tensors, strict=True)}
        like = layers[0][0]
        self.outputs = {it.name: like.new_full(it.dims, torch.nan) for it in self.exe.outputs}

    def __call__(self) -> list[Any]:
        self.exe.run(self.inputs, self.outputs)
        return list(self.outputs.values())


def _draw(shapes: list[tuple[int, ...]], settings: Settings) -> Layers:
    count = 1 if settings.tiny else min(math.ceil(ROTATED_BYTES / (2 * sum(map(math.prod, shapes)))), MOST_LAYERS)
    return [[torch.randn(it, device=settings.device, dtype=torch.bfloat16) for it in shapes] for _ in range(count)]


def _in_float32(q: Any, k: Any, v: Any, shows: Callable[[Any, Any], Any] | None) -> Any:
    """The operands are [batch, heads, tokens, size], and the last query is at the last key."""
    keys = torch.arange(k.shape[2], device=k.device)
    entries = []
    for own, its_keys, its_values in zip(q, k, v, strict=True):
        rows = []
        for part, positions in zip(own.split(CHECKED_ROWS, 1), keys[-q.shape[2] :].split(CHECKED_ROWS), strict=True):
            scores = part.float().unflatten(0, (k.shape[1], -1)) @ its_keys.float()[:, None].mT / q.shape[3] ** 0.5
            if shows:
                scores = scores.masked_fill(~shows(positions[:, None], keys), -math.inf)
            rows.append((scores.softmax(-1) @ its_values.float()[:, None]).flatten(0, 1))
        entries.append(torch.cat(rows, 1))
    return torch.stack(entries)


def _attend(q: Any, k: Any, v: Any, visible: Any = None, causal: bool = False) -> Any:
    """The operands and the result are [batch, tokens, heads, size]."""
    q, k, v = (it.transpose(1, 2) for it in (q, k, v))
    return scaled_dot_product_attention(q, k, v, visible, is_causal=causal, enable_gqa=True).transpose(1, 2)


def _dense(q: Any, k: Any, v: Any) -> Any:
    return _attend(q, k, v, causal=q.shape[1] > 1)


def _through_table(q: Any, k: Any, v: Any, table: Any, positions: Any) -> Any:
    k, v = (pool[table].flatten(1, 2) for pool in (k, v))
    return _attend(q, k, v, torch.arange(k.shape[1], device=q.device) <= positions[:, None, :, None])


def _through_list(q: Any, k: Any, v: Any, pages: Any, first: Any, last: Any) -> Any:
    k, v = (pool[pages].flatten(0, 1)[None] for pool in (k, v))
    keys = torch.arange(k.shape[1], device=q.device)
    return _attend(q, k, v, (keys >= first[:, None]) & (keys <= last[:, None]))


def _paged(n: Paged, settings: Settings) -> Work:
    on_device = partial(torch.arange, device=settings.device)
    page_counts = [it.count * it.keys // n.page for it in n.kinds]
    token_counts = [it.count * it.queries for it in n.kinds]
    tokens = (1, sum(token_counts)) if n.ragged else (n.kinds[0].count, n.kinds[0].queries)
    pool = (sum(page_counts), n.page, n.kv_heads, n.depth)
    layers = _draw([(*tokens, n.heads, n.depth), pool, pool], settings)
    pages = torch.randperm(pool[0], device=settings.device)
    if n.ragged:
        each = [it for it in n.kinds for _ in range(it.count)]
        starts = [sum(it.keys for it in each[:i]) for i in range(len(each))]
        first = torch.cat([on_device(it.queries) * 0 + start for it, start in zip(each, starts, strict=True)])
        last = first + torch.cat([on_device(it.keys - it.queries, it.keys) for it in each])
        ours = Compiled(_through_list, layers, [pages, first, last], settings)
    else:
        [kind] = n.kinds
        positions = on_device(kind.keys - kind.queries, kind.keys).repeat(kind.count, 1)
        ours = Compiled(_through_table, layers, [pages.view(kind.count, -1), positions], settings)

    def dense_operands(i: int, q: Any, *pools: Any) -> list[Any]:
        own = [q.flatten(0, 1).split(token_counts)[i], *(it[pages.split(page_counts)[i]].flatten(0, 1) for it in pools)]
        return [it.unflatten(0, (n.kinds[i].count, -1)).clone() for it in own]

    dense = [[dense_operands(i, *operands) for operands in layers] for i in range(len(n.kinds))]
    peers = [Compiled(_dense, it, [], settings) for it in dense]

    def joined(results: list[Any]) -> Any:
        return torch.cat([it.flatten(0, 1) for it in results]).unflatten(0, tokens)

    def reference() -> Any:
        by_heads = [[it.transpose(1, 2) for it in kind[0]] for kind in dense]
        return joined([_in_float32(q, k, v, torch.ge).transpose(1, 2) for q, k, v in by_heads])

    return Work(ours, lambda: [it()[0] for it in peers], "Ingot's dense kernels", reference, joined)


def _long_head(n: LongHead, settings: Settings) -> Work:
    count, queries, keys = dataclasses.astuple(n.sequences)
    of_keys = [(count, 1, keys, n.depth)] * (2 if n.width == n.depth else 1)
    layers = _draw([(count, n.heads, queries, n.depth), *of_keys], settings)

    def layer(q: Any, *cache: Any) -> Any:
        return (q @ cache[0].mT / n.depth**0.5).softmax(-1) @ cache[-1][..., : n.width]

    def peer(q: Any, *cache: Any) -> Any:
        """With the heads as rows, PyTorch too reads each key once, and can use a fused back end."""
        rows = q.flatten(1, 2)[:, None]
        return scaled_dot_product_attention(rows, cache[0], cache[-1][..., : n.width]).reshape(*q.shape[:3], n.width)

    def reference() -> Any:
        q, *cache = layers[0]
        return _in_float32(q, cache[0], cache[-1][..., : n.width], None)

    return Work(Compiled(layer, layers, [], settings), lambda: [peer(*it) for it in layers], "SDPA", reference)


def _block_sparse(n: BlockSparse, settings: Settings) -> Work:
    of_keys = (1, n.kv_heads, n.tokens, n.depth)
    layers = _draw([(1, n.heads, n.tokens, n.depth), of_keys, of_keys], settings)

    def shows(query: Any, key: Any) -> Any:
        return (key <= query) & ((query - key < n.window) | (key < n.sinks))

    mask = create_block_mask(lambda b, h, i, j: shows(i, j), None, None, n.tokens, n.tokens, settings.device)
    tables = [mask.kv_num_blocks, mask.kv_indices, mask.full_kv_num_blocks, mask.full_kv_indices]

    def layer(q: Any, k: Any, v: Any, *given: Any) -> Any:
        own = type(mask).from_kv_blocks(*given, mask.BLOCK_SIZE, mask.mask_mod, mask.seq_lengths, False)
        return flex_attention(q, k, v, block_mask=own, enable_gqa=True)

    attend = partial(flex_attention, block_mask=mask, enable_gqa=True)
    compiles = settings.torch_compile and settings.device == "cuda"
    if compiles:
        attend = torch.compile(attend, dynamic=False)
    attend(*layers[0])
    return Work(
        Compiled(layer, layers, tables, settings),
        lambda: [attend(*it) for it in layers],
        "torch.compile" if compiles else "eager",
        lambda: _in_float32(layers[0][0], layers[0][1], layers[0][2], shows),
    )


def _shrunk(n: Sequences) -> Sequences:
    return Sequences(min(n.count, 3), 1 if n.queries == 1 else 128, 128)


def _work(n: Paged | LongHead | BlockSparse, settings: Settings) -> Work:
    if isinstance(n, Paged):
        tiny = dataclasses.replace(n, kinds=tuple(map(_shrunk, n.kinds)), heads=4, kv_heads=1)
        return _paged(tiny if settings.tiny else n, settings)
    if isinstance(n, LongHead):
        return _long_head(dataclasses.replace(n, sequences=_shrunk(n.sequences)) if settings.tiny else n, settings)
    return _block_sparse(BlockSparse(512, 100, 16, 4, 1, 32) if settings.tiny else n, settings)


def _measure(result: Result, work: Work, settings: Settings) -> None:
    ours, theirs, reference = work.ours(), work.as_ours(work.peer()), work.reference()
    work.ours.exe.synchronize()
    result.error, result.peer_error = relative_error(ours[0], reference), relative_error(theirs, reference)
    # Where the peer is Ingot too, it must not raise the bound.
    eps = torch.finfo(torch.bfloat16).eps
    if not result.error <= PEER_ERROR_FACTOR * min(max(result.peer_error, eps / 4), eps):
        result.status = "WRONG"
    times = time_in_turn([work.ours, work.peer], 1, settings)
    result.milliseconds, result.peer_milliseconds = (it / len(ours) for it in times)
    result.note = f"against {work.peer_name}; {len(ours)} layers"
    if settings.profile:
        result.profile = summarise_profile(work.ours.exe.profile(work.ours.inputs, 3))


def prepare(names: list[str], settings: Settings) -> Measure:
    torch.set_num_threads(2)
    torch.set_grad_enabled(False)
    torch.manual_seed(0)
    results = [Result(name) for name in names]
    prepared = []
    for result in results:
        try:
            work = _work(CASES[result.name], settings)
            result.compile_seconds, result.kernels = work.ours.compile_seconds, len(work.ours.exe.kernels)
            prepared.append((result, work))
        except Exception as reason:
            result.fail(reason)

    def measure() -> list[Result]:
        for result, work in prepared:
            try:
                _measure(result, work, settings)
            except Exception as reason:
                result.fail(reason)
        return results

    return measure
