#include "targets/codegen/holes.hpp"

#include "src/ops/primitives.hpp"

namespace ingot::codegen {

void hole_box::store(emitter& body, position at) const {
    for (std::size_t i = 0; i < origin.size(); ++i)
        at.index[i] = at.index[i] + origin[i];
    body.store_hole(*padding, at);
}

std::vector<hole_box> holes_of(const fused_kernel& source) {
    std::vector<hole_box> boxes;
    for (const kernel_domain& padding : source.paddings()) {
        instruction_ref pad = padding.cores().front();
        const std::vector<expr>& amounts = pad->as<op::pad>().pads;
        const std::size_t rank = pad->dims().size();
        // A slab is cut from both ends of each dimension in turn, until the pad's input is left.
        hole_box left{&padding, tensor_index(rank), pad->dims()};
        for (std::size_t d = 0; d < rank; ++d) {
            const auto cut = [&](const expr& start, const expr& length) {
                left.origin[d] = start;
                left.dims[d] = length;
                return left;
            };
            const expr& kept = pad->input(0)->dims()[d];
            for (const hole_box& slab : {cut(0, amounts[d]), cut(amounts[d] + kept, amounts[rank + d])})
                if (product(slab.dims) != 0)
                    boxes.push_back(slab);
            cut(amounts[d], kept);
        }
    }
    return boxes;
}

expr generate_for_own_blocks(emitter& body, const kernel::value& block, const std::function<expr(emitter&)>& generate) {
    const expr not_yet_known = expr::symbol("#blocks");
    expr blocks;
    body.code().when(cast(block, int64_type) < body.indices().size(not_yet_known), [&] { blocks = generate(body); });
    body.indices().resolve(not_yet_known, blocks);
    return blocks;
}

} // namespace ingot::codegen
