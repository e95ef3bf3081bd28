#include "src/ops/primitives.hpp"

#include <ingot/builder.hpp>
#include <ingot/make_op.hpp>
#include <ingot/program.hpp>
#include <ingot/quantization.hpp>

#include <algorithm>

namespace ingot {
namespace {

bool is_wide(instruction_ref x) { return x->type() == float_type || x->type() == double_type; }

void narrow(instruction_ref ins, element_type type) {
    module& m = ins->get_module();
    builder b{m, ins};
    std::vector<instruction_ref> inputs = ins->inputs();
    for (instruction_ref& input : inputs)
        if (is_wide(input))
            input = b.add(make_op("convert", {{"target_type", type}, {"clamp", true}}), input);
    m.replace_instruction(ins, b.convert(b.add(ins->get_operator(), inputs), ins->type()));
    m.remove_instruction(ins);
}

void narrow(program& p, const std::vector<std::string>& names, element_type type) {
    const auto is_listed = [&](const std::string& name) { return std::ranges::find(names, name) != names.end(); };
    for (module* m : p.get_modules()) {
        for (instruction_ref ins : m->instructions()) {
            // These have no arithmetic of their own, or need their inputs' very types.
            if (ins->type() == tuple_type || ins->is<op::convert>() || ins->name() == "bit_cast")
                continue;
            if ((is_listed("all") || is_listed(ins->name())) && std::ranges::any_of(ins->inputs(), is_wide))
                narrow(ins, type);
        }
    }
}

} // namespace

void quantize_fp16(program& p, const std::vector<std::string>& names) { narrow(p, names, half_type); }
void quantize_bf16(program& p, const std::vector<std::string>& names) { narrow(p, names, bf16_type); }

} // namespace ingot
