// The ops whose results' sizes depend on data.

#include "src/onnx/sizes/size_source.hpp"
#include "src/onnx/term.hpp"
#include "src/ops/selection/selector.hpp"

namespace ingot::onnx {
namespace {

instruction_ref import_non_zero(node& n) { return op::selector{n, sizes_of(n)}.nonzero(input_term(n, 0)).get(); }

term import_compress(node& n) {
    const std::optional<std::int64_t> given = n.find<std::int64_t>("axis");
    const term x = given ? input_term(n, 0) : input_term(n, 0).reshaped({product(n.input(0)->dims())});
    const std::size_t axis = normalize_axis(given.value_or(0), x.dims().size());
    const term condition = term{n, n.input_of_rank(1, 1)}.to(bool_type);
    return x.gather(axis, op::selector{n, sizes_of(n)}.true_positions(
                              condition.slice(0, 0, min(x.dims()[axis], condition.dims()[0]))));
}

outputs import_unique(node& n) {
    return op::selector{n, sizes_of(n), n.source().name}.unique(input_term(n, 0), n.find<std::int64_t>("axis"),
                                                                n.flag("sorted", true));
}

term import_non_max_suppression(node& n) {
    const auto scalar = [&](std::size_t i) { return input_term(n, i).to(float_type).reshaped({}); };
    const term scores = term{n, n.input_of_rank(1, 3)}.to(float_type);
    return op::selector{n, sizes_of(n), n.source().name}.suppress(
        {.boxes = {n, n.input_of_rank(0, 3)},
         .centered = n.flag("center_point_box"),
         .scores = scores,
         .is_candidate = n.has_input(4) ? scores > scalar(4) : term{n, n.scalar(bool_type, 1)}.broadcast(scores.dims()),
         .most = n.has_input(2) ? n.size(2) : 0,
         .overlap_limit = n.has_input(3) ? scalar(3) : term{n, n.scalar(float_type, 0)}});
}

const importer_registration registered{
    {"Compress", import_compress},
    {"NonMaxSuppression", import_non_max_suppression},
    {"NonZero", import_non_zero},
    {"Unique", import_unique},
};

} // namespace
} // namespace ingot::onnx
