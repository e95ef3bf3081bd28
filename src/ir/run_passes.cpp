#include "src/base/stack.hpp"

#include <ingot/interrupt.hpp>
#include <ingot/program.hpp>

#include <algorithm>

namespace ingot {
namespace {

/// Sizes that a check makes equal may be spelled differently after a rewrite, so only a provable change counts.
bool may_be_same(const shape& a, const shape& b) {
    return a.type() == b.type() &&
           std::ranges::equal(a.dims(), b.dims(), [](const expr& x, const expr& y) { return !refuted(equal(x, y)); });
}

} // namespace

void run_passes(module& m, const std::vector<pass>& passes) {
    m.remove_dead_code();
    const std::vector<shape> outputs = m.get_output_shapes();
    for (const pass& each : passes) {
        check_interrupt();
        try {
            with_large_stack([&] { each.apply(m); });
            m.remove_dead_code();
            m.validate();
            if (!std::ranges::equal(outputs, m.get_output_shapes(), may_be_same))
                fail("it changed the outputs from ", outputs, " to ", m.get_output_shapes());
        } catch (const error& e) {
            fail("in the pass ", each.name(), ": ", e.what());
        }
    }
}

void run_passes(program& p, const std::vector<pass>& passes) { run_passes(*p.get_main_module(), passes); }

} // namespace ingot
