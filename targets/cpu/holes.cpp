#include "targets/codegen/holes.hpp"

#include "targets/cpu/generators.hpp"
#include "targets/cpu/sweep.hpp"

namespace ingot::cpu {

expr generate_with_holes(codegen::emitter& e, const std::function<expr(codegen::emitter&)>& generate) {
    // Each block takes a share of the lines of each box, so there has to be one.
    expr blocks = max(codegen::generate_for_own_blocks(e, e.code().first_block(), generate), 1);
    const expr first = e.indices().bind(e.code().first_block(), blocks);
    const expr end = e.indices().bind(e.code().end_block(), blocks + 1);
    for (const codegen::hole_box& box : codegen::holes_of(e.source())) {
        const std::vector<expr> outer(box.dims.begin(), box.dims.end() - 1);
        const vector_line line{box.dims.back(), native_lanes(e.code().target())};
        const expr lines = product(outer);
        const expr share = ceil_div(lines, blocks);
        const expr last = hold(e, min(end * share, lines), lines + 1);
        loop(e, {first * share, last}, lines, [&](const expr& number) {
            loop_steps(e, line, line.all(), [&](const vector_step& step) {
                tensor_index index = delinearize(number, outer);
                index.push_back(step.element);
                box.store(e, {index, step.valid});
            });
        });
    }
    return blocks;
}

} // namespace ingot::cpu
