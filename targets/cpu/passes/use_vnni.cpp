#include "targets/cpu/passes/use_vnni.hpp"

#include "passes/analysis/graph_element.hpp"
#include "passes/analysis/graph_facts.hpp"
#include "passes/analysis/literal_views.hpp"
#include "src/ops/quantization.hpp"

#include <ingot/generate.hpp>

#include <algorithm>

namespace ingot::passes {
namespace {

constexpr int shift = 128;

instruction_ref flip_top_bit(builder& b, instruction_ref bytes) {
    return op::apply(b, op::pointwise_kind::bitwise_xor, bytes, b.scalar_like(bytes, shift));
}

/// The uint8 codes that `x` is 128 less than, or null.
instruction_ref shifted_from(instruction_ref x) {
    if (!x->is<op::bit_cast>() || x->input(0)->type() != uint8_type)
        return nullptr;
    instruction_ref flipped = x->input(0);
    return flipped->name() == "bitwise_xor" && uniform_value(flipped->input(1)) == shift ? flipped->input(0) : nullptr;
}

class code_shifter {
public:
    explicit code_shifter(module& m) : m_(&m) {}

    /// int8 codes plus 128, as uint8.
    instruction_ref shifted(instruction_ref x) {
        if (instruction_ref original = shifted_from(x))
            return original;
        if (const auto found = known_.find(x); found != known_.end())
            return found->second;
        instruction_ref made = make_shifted(x);
        return known_[x] = made;
    }

private:
    instruction_ref make_shifted(instruction_ref x) {
        builder b{*m_, std::find_if_not(std::next(x), m_->end(), std::mem_fn(&instruction::is_parameter))};
        if (is_scalar_literal(x))
            return b.constant(literal{fill_argument(x->get_shape().with_type(uint8_type), *uniform_value(x) + shift)});
        if (const auto* pad = x->get_operator().get_if<op::pad>()) {
            const double fill = fill_argument(shape{int8_type}, pad->fill_for(int8_type)).reals().front();
            return b.add(op::pad{pad->pads, fill + shift}, shifted(x->input(0)));
        }
        if (x->name() == "where") {
            instruction_ref if_true = shifted(x->input(1));
            return b.add(x->get_operator(), x->input(0), if_true, shifted(x->input(2)));
        }
        if (only_moves(x)) {
            std::vector<instruction_ref> inputs = x->inputs();
            std::ranges::transform(inputs, inputs.begin(), [&](instruction_ref input) { return shifted(input); });
            return b.add(x->get_operator(), inputs);
        }

        const std::vector<instruction_ref> users = x->outputs();
        instruction_ref codes = flip_top_bit(b, b.add(op::bit_cast{uint8_type}, x));
        if (x->inputs().empty())
            return codes;
        // All else reads the new codes too, so that only those are stored.
        instruction_ref restored = b.add(op::bit_cast{int8_type}, flip_top_bit(b, codes));
        for (instruction_ref user : users)
            if (!user->is_return())
                instruction::replace_argument(user, x, restored);
        return codes;
    }

    static bool only_moves(instruction_ref x) {
        return is_rearrangement(x) || x->is<op::multibroadcast>() || x->is<op::slice>() || x->is<op::unfold>() ||
               x->is<op::concat>() || x->name() == "stored_transpose";
    }

    module* m_;
    std::unordered_map<instruction_ref, instruction_ref> known_;
};

/// What the shift adds to each column of a product with int8 `matrices`. It wraps as the product does.
argument excess_of(const argument& matrices) {
    std::vector<std::size_t> lens = matrices.get_shape().lens();
    const std::size_t columns = lens.back();
    const std::size_t depth = std::exchange(lens.end()[-2], 1);
    const argument excess = fill_argument(shape{int32_type, lens}, 0);
    const auto* codes = reinterpret_cast<const std::int8_t*>(matrices.data());
    for (std::size_t row = 0; row < matrices.get_shape().elements() / columns; ++row) {
        std::uint32_t* sums = reinterpret_cast<std::uint32_t*>(excess.data()) + (row / depth * columns);
        for (std::size_t column = 0; column < columns; ++column)
            sums[column] += static_cast<std::uint32_t>(shift * codes[row * columns + column]);
    }
    return excess;
}

/// A zero point's correction is also a constant for each column. If one follows the product, it moves into `excess`.
void absorb_correction(module& m, instruction_ref product, const argument& excess) {
    instruction_ref last = product;
    while (is_used_once(last) && is_rearrangement(last->outputs().front()))
        last = last->outputs().front();
    if (!is_used_once(last) || last->outputs().front()->name() != "sub")
        return;
    instruction_ref sub = last->outputs().front();
    const graph_element difference{sub, index_symbols("@at", sub->dims())};
    const graph_element sum = difference.input(0);
    const graph_element correction = difference.input(1);
    const expr& columns = product->dims().back();
    if (sum.ins != product || !correction.ins->is_literal() || excess.get_shape().element_count() != columns ||
        correction.ins->get_shape().element_count() != columns ||
        linearize(correction.index, correction.ins->dims()) != sum.index.back())
        return;
    auto* all = reinterpret_cast<std::uint32_t*>(excess.data());
    for (const std::int32_t each : correction.ins->get_literal().to_vector<std::int32_t>())
        *all++ += static_cast<std::uint32_t>(each);
    m.replace_instruction(sub, last);
}

} // namespace

void use_vnni::apply(module& m) {
    m.ensure_return();
    code_shifter shifter{m};
    for (instruction_ref ins : m.instructions()) {
        if (!ins->is<op::quant_dot>() || ins->input(0)->type() != int8_type)
            continue;
        const std::vector<instruction_ref> weights = views_of_literal(without_batch_broadcast(ins->input(1)));
        if (weights.empty() || weights.back()->get_shape().elements() == 0)
            continue;
        const argument excess = excess_of(evaluate_views(weights));
        absorb_correction(m, ins, excess);
        instruction_ref left = shifter.shifted(ins->input(0));
        builder b{m, ins};
        instruction_ref sums = b.add(op::quant_dot{}, left, ins->input(1));
        if (instruction_ref each = b.constant(literal{excess}); op::only_value(each) != 0)
            sums = op::apply(b, op::pointwise_kind::sub, sums, b.broadcast(each, sums->dims()));
        m.replace_instruction(ins, sums);
    }
}

} // namespace ingot::passes
