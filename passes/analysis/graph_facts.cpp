#include "passes/analysis/graph_facts.hpp"

#include "src/ops/products/scaled_dot.hpp"
#include "src/ops/quantization.hpp"
#include "src/ops/views/stored_transpose.hpp"

#include <algorithm>

namespace ingot {

bool is_elementwise(instruction_ref ins) {
    return ins->is<op::pointwise>() || ins->is<op::convert>() || ins->is<op::bit_cast>() || ins->is<op::extract_bits>();
}
bool is_pointwise(instruction_ref ins) {
    return is_elementwise(ins) || ins->get_operator().attributes().get("pointwise", false);
}
bool is_product(instruction_ref ins) {
    return ins->is<op::dot>() || ins->is<op::quant_dot>() || ins->is<op::scaled_dot>();
}
bool is_rearrangement(instruction_ref ins) { return ins->is<op::reshape>() || ins->is<op::transpose>(); }
bool is_used_once(instruction_ref ins) { return ins->outputs().size() == 1; }

bool meet_elementwise(instruction_ref a, instruction_ref b) {
    const auto followers_of = [](instruction_ref ins) {
        constexpr std::size_t most = 32;
        std::vector<instruction_ref> found{ins};
        for (std::size_t i = 0; i < found.size() && found.size() < most; ++i)
            for (instruction_ref user : found[i]->outputs())
                if ((is_elementwise(user) || is_rearrangement(user)) && std::ranges::count(found, user) == 0)
                    found.push_back(user);
        return found;
    };
    const std::vector<instruction_ref> own = followers_of(a);
    return std::ranges::find_first_of(own, followers_of(b)) != own.end();
}

instruction_ref before_broadcast(instruction_ref ins) { return ins->is<op::multibroadcast>() ? ins->input(0) : ins; }

bool is_stored(instruction_ref weights) {
    while (is_rearrangement(weights))
        weights = weights->input(0);
    return weights->is_literal() || weights->is_parameter() || weights->is<op::stored_transpose>();
}

bool is_scalar_literal(instruction_ref ins) { return ins->is_literal() && ins->get_shape().elements() == 1; }

bool counts_from_zero(instruction_ref ins) {
    if (!ins->is_literal() || !is_integer(ins->type()))
        return ins->is<op::iota>();
    const char* data = ins->get_literal().data();
    for (std::size_t i = 0; i < ins->get_shape().elements(); ++i)
        if (read_integer(ins->type(), data + (i * size_of(ins->type()))) != static_cast<std::int64_t>(i))
            return false;
    return true;
}

std::optional<std::vector<std::int64_t>> evaluate_short(instruction_ref ins) {
    constexpr std::int64_t most_elements = 1 << 18;
    const interval count = ins->get_shape().element_count().range();
    if (count.low == 0 || count.high > most_elements || !ins->can_eval())
        return std::nullopt;
    try {
        return ins->eval().to_vector<std::int64_t>();
    } catch (const error&) {
        return std::nullopt;
    }
}

std::optional<double> uniform_value(instruction_ref ins) {
    instruction_ref source = before_broadcast(ins);
    if (!is_scalar_literal(source))
        return std::nullopt;
    return read_real(source->type(), source->get_literal().data());
}

bool is_matrix_transpose(instruction_ref ins) {
    const std::size_t rank = ins->dims().size();
    if (!ins->is<op::transpose>() || rank < 2)
        return false;
    std::vector<std::int64_t> swapped = identity_permutation(rank);
    std::swap(swapped[rank - 2], swapped[rank - 1]);
    return ins->as<op::transpose>().permutation == swapped;
}

bool selects_one_position(instruction_ref ins) {
    if (ins->name() != "where" || before_broadcast(ins->input(0))->name() != "equal" ||
        !ins->input(1)->is<op::multibroadcast>() || uniform_value(ins->input(1)))
        return false;
    // It must not be the last dimension, along which the lanes of a vector lie.
    instruction_ref position = before_broadcast(before_broadcast(ins->input(0))->input(0));
    return position->is<op::reshape>() && position->input(0)->is<op::iota>() && position->dims().size() == 2 &&
           position->dims()[1] == 1 && ins->dims().size() >= 2 &&
           ins->input(1)->input(0)->get_shape().element_count() * position->dims()[0] ==
               ins->get_shape().element_count();
}

std::vector<std::int64_t> layout_of(instruction_ref ins) {
    while (ins->is<op::concat>())
        ins = ins->input(0);
    if (ins->is<op::get_tuple_elem>() && ins->input(0)->is<op::fused>()) {
        const auto& layouts = ins->input(0)->as<op::fused>().layouts;
        if (!layouts.empty())
            return layouts.at(static_cast<std::size_t>(ins->as<op::get_tuple_elem>().index));
    }
    return identity_permutation(ins->dims().size());
}

expr offset_in(instruction_ref tensor, const std::vector<std::int64_t>& layout, const tensor_index& index) {
    return linearize(permute(index, layout), permute(tensor->dims(), layout));
}

} // namespace ingot
