// The ops that rearrange or select elements.

#include "src/onnx/scope.hpp"
#include "src/onnx/term.hpp"
#include "src/ops/constants.hpp"
#include "src/ops/shape_rules.hpp"
#include "src/ops/views/extend.hpp"

#include <algorithm>
#include <numeric>

namespace ingot::onnx {
namespace {

using op::apply;
using op::pointwise_kind;

bool share_a_symbol(const expr& a, const expr& b) {
    return std::ranges::any_of(a.symbols(), [&](const expr& symbol) { return b.depends_on(symbol); });
}

/// A 0 in a Reshape's target stands for the input's size, also where it is the size of an empty tensor. Saying so in
/// every target would hide which sizes are equal, so the import assumes that it does not happen.
std::vector<expr> with_copied_sizes(node& n, const shape& input, std::vector<expr> dims) {
    input_sizes& sizes = *n.get_scope().state().inputs;
    const expr count = input.element_count();
    std::vector<expr> copied = dims;
    expr differs = 0;
    for (std::size_t d = 0; d < std::min(dims.size(), input.ndim()); ++d) {
        const expr& own = input.dims()[d];
        if (dims[d] == own)
            continue;
        const expr is_zero = equal(dims[d], 0);
        copied[d] = select(is_zero, own, dims[d]);
        if (dims[d].is_constant())
            continue;
        differs = either(differs, both(is_zero, less(0, own)));
        // A target that was computed from the input's own sizes is 0 only for an empty input.
        if (sizes.takes_any_sizes() && !share_a_symbol(dims[d], count))
            dims[d] = copied[d];
    }
    if (refuted(differs) || sizes.takes_any_sizes())
        return dims;
    std::vector<expr> factors = copied;
    const bool has_rest = std::erase(factors, expr{-1}) != 0;
    const expr others = product(factors);
    const expr fits = has_rest ? both(less(0, others), equal(count % max(others, 1), 0)) : equal(others, count);
    return sizes.assume(both(differs, fits)).value_or(false) ? copied : dims;
}

/// A size from data may turn out to be one of the 0 and the -1 that stand for other sizes.
instruction_ref import_reshape(node& n) {
    instruction_ref x = n.input(0);
    const bool allows_zero = n.flag("allowzero");
    std::vector<expr> dims = n.sizes(1);
    if (n.is_known(1))
        return n.add(op::reshape{allows_zero ? dims : with_copied_sizes(n, x->get_shape(), dims), allows_zero}, x);

    const bool has_rest = std::ranges::find(dims, expr{-1}) != dims.end();
    expr others = 1;
    for (std::size_t d = 0; d < dims.size(); ++d) {
        if (!allows_zero && d < x->dims().size() && (dims[d] == 0 || n.is_from_data(dims[d])))
            dims[d] = select(equal(dims[d], 0), x->dims()[d], dims[d]);
        others = others * (dims[d] == -1 ? 1 : max(dims[d], -dims[d]));
    }
    for (expr& dim : dims)
        dim = n.named_length(has_rest && dim != -1 ? dim
                                                   : select(equal(dim, -1), product(x->dims()) / max(others, 1), dim));
    return n.reshape(x, dims);
}

instruction_ref import_flatten(node& n) {
    return n.add(make_op("flatten", {{"axis", n.integer_or("axis", 1)}}), n.input(0));
}

instruction_ref import_squeeze(node& n) {
    instruction_ref x = n.input(0);
    integer_list axes = n.moved_list("axes", 1, 13);
    const bool takes_all = axes.empty();
    for (std::size_t d = 0; takes_all && d < x->dims().size(); ++d) {
        const expr& dim = x->dims()[d];
        if (n.get_scope().decide(equal(dim, 1), n.source().name,
                                 to_text("with no axes given, ", dim, " must not be 1")))
            axes.push_back(static_cast<std::int64_t>(d));
    }
    return axes.empty() ? x : n.add(make_op("squeeze", {{"axes", axes}}), x);
}

instruction_ref import_unsqueeze(node& n) {
    return n.add(make_op("unsqueeze", {{"axes", n.moved_list("axes", 1, 13)}}), n.input(0));
}

instruction_ref import_transpose(node& n) {
    instruction_ref x = n.input(0);
    integer_list reversed = identity_permutation(x->dims().size());
    std::ranges::reverse(reversed);
    return n.add(op::transpose{n.find<integer_list>("perm").value_or(reversed)}, x);
}

instruction_ref import_concat(node& n) { return n.add(op::concat{n.required<std::int64_t>("axis")}, n.inputs()); }

std::vector<expr> listed_sizes(node& n, std::string_view attribute) {
    const auto listed = n.required<integer_list>(attribute);
    return {listed.begin(), listed.end()};
}

/// One axis of a Slice whose step is known only when the program runs.
term slice_by_gather(node& n, const term& x, std::size_t axis, const expr& start, const expr& end, const expr& step) {
    const expr length = x.dims()[axis];
    const expr backwards = less(step, 0);
    const auto resolved = [&](const expr& bound, const expr& lowest) {
        return min(max(select(less(bound, 0), bound + length, bound), lowest), length - backwards);
    };
    const expr first = resolved(start, 0);
    const expr last = resolved(end, -backwards);
    const expr distance = max(select(backwards, first - last, last - first), 0);
    const expr count = n.named_length(ceil_div(distance, max(max(step, -step), 1)));
    const term source{n, n.checked(x.get(), negate(equal(step, 0)), "a step must not be 0")};
    return source.gather(axis, positions(n, count) * step + first);
}

instruction_ref import_slice(node& n) {
    const bool old = n.opset() < 10;
    op::slice part{n.moved_list("axes", 3, 10), old ? listed_sizes(n, "starts") : n.sizes(1),
                   old ? listed_sizes(n, "ends") : n.sizes(2)};
    if (part.axes.empty())
        part.axes = identity_permutation(part.starts.size());
    const std::vector<expr> steps = n.has_input(4) ? n.sizes(4) : std::vector<expr>{};
    if (const auto fixed = op::constants_of(steps)) {
        part.steps = *fixed;
        return n.with_named_lengths(n.add(part, n.input(0)));
    }
    term x = input_term(n, 0);
    op::axis_mask(part.axes, x.dims().size());
    if (part.starts.size() != part.axes.size() || part.ends.size() != part.axes.size() ||
        steps.size() != part.axes.size())
        fail("'starts', 'ends' and 'steps' must have one value for each of the axes ", part.axes);
    const auto bounded = [](const expr& e) { return min(max(e, -2 * expr::largest_size), expr::largest_size); };
    for (std::size_t i = 0; i < steps.size(); ++i)
        x = slice_by_gather(n, x, normalize_axis(part.axes[i], x.dims().size()), bounded(part.starts[i]),
                            bounded(part.ends[i]), bounded(steps[i]));
    return x.get();
}

std::vector<expr> split_lengths(node& n, const expr& total) {
    if (n.opset() >= 13 && n.has_input(1))
        return n.lengths(1);
    if (const auto listed = n.find<integer_list>("split"))
        return {listed->begin(), listed->end()};
    const auto count = static_cast<std::int64_t>(n.output_count());
    if (n.integer_or("num_outputs", count) != count)
        fail("'num_outputs' must be the number of outputs, ", count);
    if (n.opset() < 18)
        return std::vector<expr>(n.output_count(), total / count);
    std::vector<expr> lengths(n.output_count(), ceil_div(total, count));
    lengths.back() = total - lengths.front() * (count - 1);
    return lengths;
}

outputs import_split(node& n) {
    instruction_ref x = n.input(0);
    const std::int64_t axis = n.integer_or("axis", 0);
    std::vector<expr> dims = x->dims();
    expr& length = dims[normalize_axis(axis, dims.size())];
    const std::vector<expr> lengths = split_lengths(n, length);
    const expr total = std::accumulate(lengths.begin(), lengths.end(), expr{0});
    if (lengths.size() != n.output_count() || refuted(equal(total, length)))
        fail("cannot split a dimension of ", length, " into ", n.output_count(), " outputs of the sizes ", lengths);

    // The reshapes change nothing, and have the lengths checked at the call where they are not proved.
    length = total;
    x = n.reshape(x, dims);
    op::input_refs parts;
    expr start = 0;
    for (const expr& each : lengths) {
        if (refuted(less_equal(0, each)))
            fail("the sizes ", lengths, " must not be negative");
        length = each;
        parts.push_back(n.reshape(n.slice(x, axis, start, start + each), dims));
        start = start + each;
    }
    return parts;
}

instruction_ref import_expand(node& n) {
    instruction_ref x = n.input(0);
    return n.broadcast(x, broadcast_dims(x->dims(), n.lengths(1)));
}

instruction_ref import_tile(node& n) {
    const std::vector<expr> repeats = n.lengths(1);
    instruction_ref x = n.input_of_rank(0, repeats.size());
    std::vector<expr> once;
    std::vector<expr> repeated;
    std::vector<expr> merged;
    for (std::size_t d = 0; d < repeats.size(); ++d) {
        const expr& dim = x->dims()[d];
        once.insert(once.end(), {1, dim});
        repeated.insert(repeated.end(), {repeats[d], dim});
        merged.push_back(repeats[d] * dim);
    }
    return n.reshape(n.broadcast(n.reshape(x, once), repeated), merged);
}

/// Pads with the input's own elements. What negative amounts crop is gone before that.
term pad_from_inside(node& n, const std::vector<expr>& pads, boundary rule) {
    term x = input_term(n, 0);
    const std::size_t rank = x.dims().size();
    for (std::size_t d = 0; d < rank; ++d) {
        if (pads[d] == 0 && pads[rank + d] == 0)
            continue;
        if (const std::optional<term> extended = op::try_extend(x, d, pads[d], pads[rank + d], rule)) {
            x = *extended;
            continue;
        }
        // Only the result's length becomes a dimension: a product of the others would have too many terms.
        const expr length = n.named_length(x.dims()[d] + pads[d] + pads[rank + d]);
        const expr cropped = max(-pads[d], 0);
        const expr kept = x.dims()[d] - cropped + min(pads[rank + d], 0);
        if (kept != x.dims()[d])
            x = {n, n.checked(x.get(), either(less(0, kept), equal(length, 0)), "the pads leave nothing to repeat")};
        x = x.gather(d, fold_index(positions(n, length) - max(pads[d], 0), kept, rule) + cropped);
    }
    return x;
}

instruction_ref padded(node& n) {
    const std::string mode = n.choice("mode", {"constant", "reflect", "edge", "wrap"});
    instruction_ref x = n.input(0);
    const std::size_t rank = x->dims().size();
    const integer_list axes = n.has_input(3) ? n.integers(3) : identity_permutation(rank);
    const std::vector<expr> amounts = n.opset() < 11 ? listed_sizes(n, "pads") : n.sizes(1);
    op::axis_mask(axes, rank);
    if (amounts.size() != 2 * axes.size())
        fail("the pads ", amounts, " must be two for each of the axes ", axes);

    op::pad padding{std::vector<expr>(2 * rank, 0)};
    for (std::size_t i = 0; i < axes.size(); ++i) {
        const std::size_t d = normalize_axis(axes[i], rank);
        padding.pads[d] = amounts[i];
        padding.pads[rank + d] = amounts[axes.size() + i];
    }
    if (n.opset() < 11)
        padding.value = n.real_or("value", 0);
    if (mode != "constant") {
        n.ignore_input(2);
        const boundary rule = mode == "edge" ? boundary::edge : mode == "wrap" ? boundary::wrap : boundary::reflect;
        return pad_from_inside(n, padding.pads, rule).get();
    }
    if (!n.has_input(2))
        return n.add(padding, x);
    if (is_float(x->type()) && n.is_constant(2)) {
        padding.value = n.real(2);
        return n.add(padding, x);
    }
    // The attribute is a double, which holds neither data nor every integer.
    instruction_ref inside = n.add(padding, n.broadcast(n.scalar(bool_type, 1), x->dims()));
    return n.elementwise("where", {inside, n.add(padding, x), n.reshape(n.input(2), {})});
}

instruction_ref import_pad(node& n) {
    instruction_ref result = padded(n);
    return n.opset() < 11 || n.is_known(1) ? result : n.with_named_lengths(result);
}

/// The gathers, each of which has one attribute.
importer gathering(std::string_view name, const char* attribute) {
    return [=](node& n) { return n.add(make_op(name, {{attribute, n.integer_or(attribute, 0)}}), n.inputs()); };
}

instruction_ref import_trilu(node& n) {
    instruction_ref x = n.input(0);
    const std::size_t rank = x->dims().size();
    if (rank < 2)
        fail("the input is ", x->get_shape(), " but must have at least 2 dimensions");
    const std::vector<expr> matrix = op::sublist(x->dims(), rank - 2);
    instruction_ref column = op::positions_along(n, matrix, 1);
    instruction_ref diagonal = apply(n, pointwise_kind::sub, column, op::positions_along(n, matrix, 0));
    instruction_ref k = n.has_input(1) ? n.reshape(n.input(1), {}) : n.scalar(int64_type, 0);
    instruction_ref dropped = n.elementwise(n.flag("upper", true) ? "less" : "greater", {diagonal, k});
    return n.elementwise("where", {dropped, n.scalar(x->type(), 0), x});
}

instruction_ref import_center_crop_pad(node& n) {
    instruction_ref x = n.input(0);
    const std::size_t rank = x->dims().size();
    const integer_list axes = n.find<integer_list>("axes").value_or(identity_permutation(rank));
    const std::vector<expr> sizes = n.lengths(1);
    op::axis_mask(axes, rank);
    if (sizes.size() != axes.size())
        fail("the sizes ", sizes, " must be one for each of the axes ", axes);
    op::pad padding{std::vector<expr>(2 * rank, 0)};
    for (std::size_t i = 0; i < axes.size(); ++i) {
        const std::size_t d = normalize_axis(axes[i], rank);
        const expr added = sizes[i] - x->dims()[d];
        padding.pads[d] = max(added, 0) / 2 - max(-added, 0) / 2;
        padding.pads[rank + d] = added - padding.pads[d];
    }
    instruction_ref result = n.add(padding, x);
    return n.is_known(1) ? result : n.with_named_lengths(result);
}

/// DepthToSpace and SpaceToDepth.
importer moving_blocks(bool to_space) {
    return [to_space](node& n) {
        const term x{n, n.input_of_rank(0, 4)};
        const std::vector<expr>& d = x.dims();
        const expr side = n.required<std::int64_t>("blocksize");
        op::expect_positive("blocksize", {side.constant()}, 1);
        const bool channel_first = n.choice("mode", {"DCR", "CRD"}) == "CRD";
        if (!to_space) {
            const op::transpose order{channel_first ? integer_list{0, 1, 3, 5, 2, 4} : integer_list{0, 3, 5, 1, 2, 4}};
            const term blocks = x.reshaped({d[0], d[1], d[2] / side, side, d[3] / side, side}).then(order);
            return blocks.reshaped({d[0], d[1] * side * side, d[2] / side, d[3] / side});
        }
        const expr channels = d[1] / (side * side);
        const term blocks =
            channel_first
                ? x.reshaped({d[0], channels, side, side, d[2], d[3]}).then(op::transpose{{0, 1, 4, 2, 5, 3}})
                : x.reshaped({d[0], side, side, channels, d[2], d[3]}).then(op::transpose{{0, 3, 4, 1, 5, 2}});
        return blocks.reshaped({d[0], channels, d[2] * side, d[3] * side});
    };
}

term import_one_hot(node& n) {
    term index = input_term(n, 0).to(int64_type);
    const expr depth = n.length(1);
    std::vector<expr> dims = index.dims();
    const std::size_t axis = normalize_axis(n.integer_or("axis", -1), dims.size() + 1);
    dims.insert(dims.begin() + static_cast<std::ptrdiff_t>(axis), 1);
    if (n.opset() >= 11)
        index = where(index < 0, index + depth, index);
    const term values = input_term(n, 2).reshaped({2});
    const term hot = equal(index.reshaped(dims), positions(n, depth).placed_at(axis, dims.size()));
    return where(hot, values.slice(0, 1, 2), values.slice(0, 0, 1));
}

instruction_ref import_reverse_sequence(node& n) {
    instruction_ref x = n.input(0);
    const std::int64_t time = n.integer_or("time_axis", 0);
    const std::int64_t batch = n.integer_or("batch_axis", 1);
    if (std::min(time, batch) != 0 || std::max(time, batch) != 1 || x->dims().size() < 2)
        fail("'time_axis' and 'batch_axis' must be the first two axes of ", x->get_shape());
    const term step{n, op::positions_along(n, x->dims(), static_cast<std::size_t>(time))};
    const term length = term{n, n.input_of_rank(1, 1)}.placed_at(static_cast<std::size_t>(batch), x->dims().size());
    const term source = where(step < length.broadcast(x->dims()), length - 1 - step, step);
    return n.add(make_op("gather_elements", {{"axis", time}}), x, source.get());
}

const importer_registration registered{
    {"CenterCropPad", import_center_crop_pad},
    {"Concat", import_concat},
    {"DepthToSpace", moving_blocks(true)},
    {"Expand", import_expand},
    {"Flatten", import_flatten},
    {"Gather", gathering("gather", "axis")},
    {"GatherElements", gathering("gather_elements", "axis")},
    {"GatherND", gathering("gathernd", "batch_dims")},
    {"OneHot", import_one_hot},
    {"Pad", import_pad},
    {"Reshape", import_reshape},
    {"ReverseSequence", import_reverse_sequence},
    {"Slice", import_slice},
    {"SpaceToDepth", moving_blocks(false)},
    {"Split", import_split},
    {"Squeeze", import_squeeze},
    {"Tile", import_tile},
    {"Transpose", import_transpose},
    {"Trilu", import_trilu},
    {"Unsqueeze", import_unsqueeze},
};

} // namespace
} // namespace ingot::onnx
