#include "targets/gpu/tile/early_loads.hpp"

#include "src/ops/primitives.hpp"

#include <algorithm>

namespace ingot::gpu {

void start_loads(codegen::emitter& body, instruction_ref ins, const codegen::position& at) {
    std::vector<std::pair<instruction_ref, codegen::position>> found{{ins, at}};
    const auto add = [&](instruction_ref input, const codegen::position& where) {
        if (!refuted(where.valid) && std::ranges::count(found, std::pair{input, where}) == 0)
            found.emplace_back(input, where);
    };
    for (std::size_t done = 0; done < found.size();) {
        const auto [next, where] = found[done++];
        const operation& op = next->get_operator();
        if (next->is_parameter())
            // With a second use, LLVM moves no conversion into a masked load's branch, where it would wait at once.
            body.code().intrinsic("llvm.fake.use", {}, {body.compute_stored(next, where)});
        else if (is_elementwise(next))
            for (instruction_ref input : next->inputs())
                add(input, where);
        else if (op.is_view() && (next->inputs().size() == 1 || next->is<op::concat>()))
            for (const index_source& from :
                 op.source_of({next->input_shapes(), next->get_shape(), where.index, {}}).sources)
                add(next->input(from.input), {from.index, both(where.valid, from.when)});
    }
}

} // namespace ingot::gpu
