#include "targets/cpu/tiny_values.hpp"

#include "targets/kernel/math_support.hpp"

namespace ingot::cpu {

kernel::value has_tiny_values(codegen::emitter& e, std::span<const kernel::buffer> lines, const expr& length) {
    // A number's rank is its bits without the sign, less one. That orders magnitudes, and puts the zeros last.
    constexpr int least_exponent = -56;
    const int least_rank = ((least_exponent + format_of(bf16_type).bias) << 8) - 1;
    const vector_line line{length, e.code().target().vector_bytes / 2};
    const auto lower = [&](const vector_step& step, kernel::values least) {
        for (const kernel::buffer& each : lines) {
            const kernel::value bits = each.as(uint16_type)
                                           .load(e.indices().evaluate(step.number * line.lanes), line.lanes,
                                                 {.mask = e.indices().mask(step.valid)});
            least[0] = min(least[0], (bits << 1) - 1);
        }
        return least;
    };
    const kernel::value start = splat(e.code().integer(uint16_type, least_rank), line.lanes);
    return any_lane(loop_steps(e, line, line.all(), {start}, lower)[0] < least_rank);
}

} // namespace ingot::cpu
