#include "targets/codegen/holes.hpp"

#include "targets/gpu/generators.hpp"
#include "targets/gpu/map/flat_walk.hpp"

namespace ingot::gpu {

expr generate_with_holes(const chip& target, codegen::emitter& body,
                         const std::function<expr(codegen::emitter&)>& generate) {
    const expr own_blocks = codegen::generate_for_own_blocks(body, target.hardware->block_index(body.code()), generate);
    std::vector<flat_walk> walks;
    for (const codegen::hole_box& box : codegen::holes_of(body.source())) {
        const int full = widest_access / static_cast<int>(size_of(box.padding->cores().front()->type()));
        walks.push_back({.dims = box.dims,
                         .lanes = lanes_dividing(box.dims.back(), full),
                         .repeats = 2,
                         .store = [&body, box](const tensor_index& index) { box.store(body, {index}); }});
    }
    return generate_walks(target, body, own_blocks, walks);
}

} // namespace ingot::gpu
