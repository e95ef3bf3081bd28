#include "targets/gpu/passes/split_gates.hpp"

#include "passes/analysis/graph_facts.hpp"
#include "src/ops/primitives.hpp"

#include <ingot/builder.hpp>

#include <algorithm>

namespace ingot::passes {
namespace {

constexpr int deepest = 12;

bool is_plain_product(instruction_ref ins) { return is_product(ins) && ins->inputs().size() == 2; }

/// The axis along which a slice is the first half of its input, or the second, and all else.
std::optional<std::size_t> axis_of_half(instruction_ref ins, int half) {
    if (!ins->is<op::slice>())
        return std::nullopt;
    std::vector<expr> whole = ins->dims();
    const auto differs = std::ranges::mismatch(whole, ins->input(0)->dims()).in1;
    const auto axis = static_cast<std::size_t>(differs - whole.begin());
    // Each half is whole tiles of a matrix instruction.
    if (differs == whole.end() || !differs->is_constant() || *differs == 0 || *differs % 16 != 0)
        return std::nullopt;
    const tensor_index own = index_symbols("i", whole);
    tensor_index wanted = own;
    wanted[axis] = wanted[axis] + half * *differs;
    *differs = 2 * *differs;
    const operation& op = ins->get_operator();
    const bool is_half = whole == ins->input(0)->dims() &&
                         op.source_of({ins->input_shapes(), ins->get_shape(), own, {}}).sources.at(0).index == wanted;
    return is_half ? std::optional{axis} : std::nullopt;
}

/// The same axis in the input of an op that keeps it whole.
std::optional<std::size_t> axis_before(instruction_ref ins, std::size_t axis) {
    if (is_elementwise(ins))
        return axis;
    if (ins->is<op::transpose>())
        return ins->as<op::transpose>().permutation[axis];
    if (!ins->is<op::reshape>())
        return std::nullopt;
    const std::span before{ins->input(0)->dims()};
    for (std::size_t i = 0; i < before.size(); ++i)
        if (before[i] == ins->dims()[axis] &&
            product(before.subspan(i + 1)) == product(std::span{ins->dims()}.subspan(axis + 1)))
            return i;
    return std::nullopt;
}

class halver {
public:
    halver(const split_gates& target, builder& b) : target_(&target), builder_(&b) {}

    /// True if the axis is the columns of a product, and nothing else needs what lies on the way from that.
    bool reaches_product(instruction_ref ins, std::size_t axis, int depth = 0) const {
        if (depth > deepest || (depth > 0 && !is_used_once(ins)))
            return false;
        if (is_plain_product(ins))
            return axis + 1 == ins->dims().size() && is_stored(ins->input(1)) && target_->takes_dual(ins);
        const std::optional<std::size_t> before = axis_before(ins, axis);
        return before && std::ranges::any_of(ins->inputs(), [&](instruction_ref input) {
                   return reaches_product(input, *before, depth + 1);
               });
    }

    instruction_ref half_of(instruction_ref ins, std::size_t axis, int half, int depth = 0) const {
        builder& b = *builder_;
        std::vector<expr> dims = ins->dims();
        dims[axis] = dims[axis] / 2;
        const auto sliced = [&](instruction_ref x, std::size_t from_end) {
            const std::size_t rank = x->dims().size();
            const bool varies = from_end <= rank && x->dims()[rank - from_end] != 1;
            return varies ? b.slice(x, -static_cast<std::int64_t>(from_end), half * dims[axis], (half + 1) * dims[axis])
                          : x;
        };
        if (!reaches_product(ins, axis, depth))
            return b.broadcast(sliced(before_broadcast(ins), dims.size() - axis), dims);
        std::vector<instruction_ref> inputs = ins->inputs();
        if (is_plain_product(ins))
            inputs[1] = sliced(inputs[1], 1);
        else
            for (instruction_ref& input : inputs)
                input = half_of(input, *axis_before(ins, axis), half, depth + 1);
        instruction_ref made = ins->is<op::reshape>() ? b.reshape(inputs[0], dims) : b.add(ins->get_operator(), inputs);
        made->set_origin(ins->origin());
        return made;
    }

private:
    const split_gates* target_;
    builder* builder_;
};

} // namespace

void split_gates::apply(module& m) const {
    m.ensure_return();
    for (instruction_ref whole : m.instructions()) {
        std::vector<instruction_ref> halves = whole->outputs();
        if (halves.size() != 2)
            continue;
        if (!axis_of_half(halves[0], 0))
            std::swap(halves[0], halves[1]);
        const std::optional<std::size_t> axis = axis_of_half(halves[0], 0);
        if (!axis || axis_of_half(halves[1], 1) != axis || !meet_elementwise(halves[0], halves[1]))
            continue;
        builder b{m, whole};
        const halver cut{*this, b};
        if (!cut.reaches_product(whole, *axis))
            continue;
        const std::array made{cut.half_of(whole, *axis, 0), cut.half_of(whole, *axis, 1)};
        for (const int half : {0, 1})
            m.replace_instruction(halves[half], made[half]);
    }
}

} // namespace ingot::passes
