// The forms of the views in which further inputs give the sizes. Each expands to the form with attributes.

#include "src/ops/control_flow.hpp"
#include "src/ops/primitives.hpp"
#include "src/ops/shape_rules.hpp"

namespace ingot::op {

instruction_ref multibroadcast::expand(builder& b, const std::vector<instruction_ref>& inputs,
                                       const std::vector<module_ref>& /*modules*/) const {
    if (inputs.size() < 2 || !out_lens.empty())
        return nullptr;
    std::vector<expr> dims;
    for (instruction_ref input : inputs)
        dims = broadcast_dims(dims, input->dims());
    return b.add(multibroadcast{dims}, inputs[0]);
}

instruction_ref reshape::expand(builder& b, const std::vector<instruction_ref>& inputs,
                                const std::vector<module_ref>& /*modules*/) const {
    if (inputs.size() != 2 || !dims.empty())
        return nullptr;
    return b.add(reshape{inputs[1]->dims(), true}, inputs[0]);
}

instruction_ref slice::expand(builder& b, const std::vector<instruction_ref>& inputs,
                              const std::vector<module_ref>& /*modules*/) const {
    if (inputs.size() < 2)
        return nullptr;
    slice filled = *this;
    std::size_t used = 1;
    for (std::vector<expr>* bounds : {&filled.starts, &filled.ends})
        if (bounds->empty() && used < inputs.size())
            *bounds = read_fresh_sizes(b, inputs[used++], {-expr::largest_size, expr::largest_size});
    if (axes.empty() && used < inputs.size()) {
        if (!inputs[used]->is_literal())
            fail("the axes must be an attribute or a literal");
        filled.axes = inputs[used++]->get_literal().to_vector<std::int64_t>();
    }
    if (used != inputs.size())
        fail("it takes an input only for each of 'starts', 'ends' and 'axes' that is not an attribute");
    return b.add(filled, inputs[0]);
}

} // namespace ingot::op
