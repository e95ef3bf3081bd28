"""The ops that pick by their inputs' values: `nonzero`, masks, and those of torchvision's detectors."""

import numpy as np

from .._builder import Instruction
from .._native import Error, largest_size
from ._indexing import from_start, true_positions
from ._lowering import BOOL, DOUBLE, FLOAT, INT64, Graph, lowers


@lowers("nonzero.default")
def _nonzero(g: Graph, x: Instruction) -> Instruction:
    rest = true_positions(g, g.flatten(g.convert(x, BOOL)))
    if not x.dims:
        return g.broadcast(g.tensor(0, INT64), [*rest.dims, 0])
    columns: list[Instruction] = []
    for length in reversed(x.dims):
        columns.insert(0, g.reshape(g.apply("mod", rest, length), [*rest.dims, 1]))
        rest = g.apply("div", rest, length)
    return g.add("concat", *columns, axis=1)


@lowers("masked_select.default")
def _masked_select(g: Graph, x: Instruction, mask: Instruction) -> Instruction:
    x, mask = (g.flatten(it) for it in g.broadcast_all([x, mask]))
    return g.add("gather", x, true_positions(g, mask), axis=0)


def _columns(g: Graph, table: Instruction, start: int, end: int) -> Instruction:
    return g.add("slice", table, axes=[1], starts=[start], ends=[end])


@lowers("torchvision.roi_align")
def _roi_align(
    g: Graph, x: Instruction, regions: Instruction, scale: float, height: int, width: int, samples: int, aligned: bool
) -> Instruction:
    return g.add(
        "roialign",
        x,
        _columns(g, regions, 1, 5),
        from_start(g, g.flatten(_columns(g, regions, 0, 1))),
        coordinate_transformation_mode="half_pixel" if aligned else "output_half_pixel",
        widen=not aligned,
        output_height=height,
        output_width=width,
        sampling_ratio=samples,
        spatial_scale=scale,
    )


@lowers("torchvision.nms")
def _suppress(g: Graph, boxes: Instruction, scores: Instruction, threshold: float) -> Instruction:
    if boxes.dtype == DOUBLE or not isinstance(threshold, float | int) or threshold < 0:
        raise Error("only boxes of up to 32 bits, and a fixed threshold that is not negative, are supported")
    limit = np.float32(threshold)
    if g.is_on_cpu and float(limit) > threshold:
        # There the threshold stays a double.
        limit = np.nextafter(limit, np.float32(0))
    # A box whose corners are swapped overlaps nothing, and NaN is the best score.
    first, second = _columns(g, boxes, 0, 2), _columns(g, boxes, 2, 4)
    boxes = g.add("concat", first, g.add("max", first, second), axis=1)
    scores = g.where(g.add("isnan", scores), np.inf, scores, FLOAT)
    [count] = scores.dims
    kept = g.add(
        "nonmaxsuppression",
        g.reshape(boxes, [1, count, 4]),
        g.reshape(scores, [1, 1, count]),
        g.tensor(largest_size, INT64),
        g.tensor(float(limit), FLOAT),
        use_dyn_output=1,
    )
    return g.flatten(_columns(g, kept, 2, 3))
