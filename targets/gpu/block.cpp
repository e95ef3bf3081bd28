#include "targets/gpu/block.hpp"

#include <numeric>

namespace ingot::gpu {

block::block(const chip& target, codegen::emitter& body, int threads, const expr& blocks)
    : target(&target), body(&body), threads(threads) {
    code().set_threads(threads);
    number = indices().bind(hardware().block_index(code()), blocks);
    thread = indices().bind(hardware().thread_index(code()), threads);
}

expr block::clamp(const expr& i, const expr& extent) const {
    return proved(less(i, extent)) ? i : indices().bind(min(i, extent - 1), extent);
}

void block::when(const expr& condition, const std::function<void()>& then) const {
    if (proved(condition))
        then();
    else if (!refuted(condition))
        code().when(indices().test(condition), then);
}

void block::compute_outputs(const std::vector<codegen::position>& positions) const {
    body->with_late_faults([&] {
        for (const codegen::position& at : positions)
            for (std::size_t i = 0; i < body->source().outputs().size(); ++i)
                if (!body->source().is_per_row(i))
                    body->compute_in_domain(body->source().outputs()[i], at);
    });
}

int preferred_lanes(const codegen::fused_kernel& source) {
    const auto [narrowest, widest] = source.element_sizes();
    return std::min(widest_access / narrowest, 2 * widest_access / widest);
}

int lanes_dividing(const expr& extent, int most) {
    return static_cast<int>(std::gcd(content(extent), std::int64_t{most}));
}

} // namespace ingot::gpu
