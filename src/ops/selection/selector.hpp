#pragma once

#include "src/ops/size_source.hpp"

#include <optional>

namespace ingot::op {

/// What non-maximum suppression chooses from.
struct scored_boxes {
    /// [batch, boxes, 4]: two corners, or if `centered` a centre and a size.
    term boxes;
    bool centered = false;
    /// float32 [batch, classes, boxes].
    term scores;
    /// A bool for each score.
    term is_candidate;
    /// How many to keep of each class and image.
    expr most;
    /// A float32 scalar, for the intersection over the union.
    term overlap_limit;
};

/// The selections whose sizes depend on data. Kernels count, the host reads the count, and kernels gather that many.
class selector {
public:
    /// The instructions in its loops get `origin`.
    selector(builder& b, size_source sizes, std::string origin = {})
        : builder_(&b), sizes_(std::move(sizes)), origin_(std::move(origin)) {}

    /// The positions of the elements of a list of bools that are true.
    term true_positions(const term& mask) const;
    /// [rank, count]: the indices of the elements that are not 0. A scalar counts as a list of one, as in ONNX Runtime.
    term nonzero(const term& x) const;
    /// The results of ONNX's Unique.
    input_refs unique(const term& input, std::optional<std::int64_t> along, bool sorted) const;
    /// [count, 3]: the image, the class and the number of each box that is kept.
    term suppress(const scored_boxes& given) const;

private:
    term row_order(const term& rows) const;

    builder* builder_;
    size_source sizes_;
    std::string origin_;
};

} // namespace ingot::op
