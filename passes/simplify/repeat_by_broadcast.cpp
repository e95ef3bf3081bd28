#include "passes/simplify/repeat_by_broadcast.hpp"

#include "src/ops/primitives.hpp"

#include <ingot/builder.hpp>

namespace ingot::passes {
namespace {

/// How often the gather takes each element in turn, or 0 if it does anything else.
std::int64_t repeats_of(instruction_ref indices, const expr& length) {
    if (indices->dims().size() != 1 || !indices->dims()[0].is_constant() || !length.is_constant() || length == 0)
        return 0;
    const std::int64_t repeats = indices->dims()[0].constant() / length.constant();
    if (repeats < 2 || indices->dims()[0] != length * repeats || !indices->can_eval())
        return 0;
    for (std::int64_t place = 0; const std::int64_t index : indices->eval().integers())
        if (index != place++ / repeats)
            return 0;
    return repeats;
}

} // namespace

void repeat_by_broadcast::apply(module& m) {
    m.ensure_return();
    for (instruction_ref ins : m.instructions()) {
        if (!ins->is<op::gather>())
            continue;
        std::vector<expr> dims = ins->input(0)->dims();
        const std::size_t axis = normalize_axis(ins->as<op::gather>().axis, dims.size());
        const std::int64_t repeats = repeats_of(ins->input(1), dims[axis]);
        if (repeats == 0)
            continue;
        builder b{m, ins};
        dims.insert(dims.begin() + static_cast<std::ptrdiff_t>(axis + 1), 1);
        instruction_ref single = b.reshape(ins->input(0), dims);
        dims[axis + 1] = repeats;
        m.replace_instruction(ins, b.reshape(b.broadcast(single, dims), ins->dims()));
    }
}

} // namespace ingot::passes
