#include "passes/analysis/graph_facts.hpp"
#include "passes/quantize/quantization.hpp"
#include "src/ops/quantization.hpp"

#include <algorithm>
#include <array>

namespace ingot::passes {
namespace {

literal halved(const literal& values) {
    std::array<char, 256> codes{};
    for (std::size_t code = 0; code < codes.size(); ++code)
        write_real(fp8e4m3fnuz_type, &codes.at(code), read_real(fp8e4m3fn_type, &code) / 2);
    const argument result{values.get_shape().with_type(fp8e4m3fnuz_type)};
    std::transform(values.data(), values.data() + result.get_shape().bytes(), result.data(),
                   [&](unsigned char code) { return codes.at(code); });
    return literal{result};
}

class halver {
public:
    /// It works ahead of the views, so that the product still reads its operand straight from memory.
    instruction_ref operator()(builder& b, instruction_ref x) {
        if (const auto found = made_.find(x); found != made_.end())
            return found->second;
        instruction_ref result = nullptr;
        const auto* pad = x->get_operator().get_if<op::pad>();
        if (x->is_literal())
            result = b.constant(halved(x->get_literal()));
        else if (is_rearrangement(x) || x->is<op::multibroadcast>() || x->is<op::slice>() || x->is<op::unfold>() ||
                 (pad != nullptr && pad->value == 0))
            result = b.add(x->get_operator(), (*this)(b, x->input(0)));
        else
            result = b.convert(b.elementwise("mul", {op::widen(b, x), b.scalar(float_type, 0.5)}), fp8e4m3fnuz_type);
        return made_[x] = result;
    }

private:
    std::unordered_map<instruction_ref, instruction_ref> made_;
};

} // namespace

void use_fnuz::apply(module& m) {
    m.ensure_return();
    halver halve;
    for (instruction_ref ins : m.instructions()) {
        if (!is_product(ins) || ins->is<op::dot>() || ins->input(0)->type() != fp8e4m3fn_type)
            continue;
        builder b{m, ins};
        std::vector<instruction_ref> inputs = ins->inputs();
        for (instruction_ref& operand : std::span{inputs}.first(2))
            operand = halve(b, operand);
        instruction_ref quarter = b.add(ins->get_operator(), inputs);
        m.replace_instruction(ins, op::apply(b, op::pointwise_kind::mul, quarter, b.scalar_like(quarter, 4)));
    }
}

} // namespace ingot::passes
