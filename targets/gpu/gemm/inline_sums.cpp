#include "targets/gpu/gemm/inline_sums.hpp"

#include "src/ops/reductions/inline_sum.hpp"

namespace ingot::gpu {
namespace {

using kernel::value;
using kernel::values;

value sum_of_lanes(const value& x) {
    value total = extract(x, 0);
    for (int i = 1; i < x.lanes(); ++i)
        total = total + extract(x, i);
    return total;
}

value sum_in_thread(const block& here, instruction_ref row) {
    constexpr int unrolled = 4;
    const expr& length = row->dims().back();
    const int lanes = lanes_dividing(length, 8);
    const value zero = here.code().zero(float_type, lanes);
    const expr vectors = ceil_div(length, lanes * here.threads);
    const int together = static_cast<int>(std::min<std::int64_t>(vectors.range().high, unrolled));
    const auto add_vectors = [&](const expr& turn, values sums) {
        for (int i = 0; i < together; ++i) {
            const expr first = ((turn * together + i) * here.threads + here.thread) * lanes;
            tensor_index at(row->dims().size());
            at.back() = first + codegen::index_values::lane(lanes);
            const expr valid = less(first, length);
            sums[0] =
                sums[0] + select(here.indices().test(valid), splat(here.body->compute(row, {at, valid}), lanes), zero);
        }
        return sums;
    };
    return sum_of_lanes(here.indices().loop(ceil_div(vectors, std::max(together, 1)), {zero}, add_vectors)[0]);
}

value sum_in_block(const block& here, value x) {
    for (int mask = here.target->warp_size / 2; mask > 0; mask /= 2)
        x = x + bitcast(here.hardware().shuffle_xor(bitcast(x, int32_type), mask), float_type);
    const int warps = here.threads / here.target->warp_size;
    if (warps == 1)
        return x;
    const kernel::buffer of_warps = here.code().shared(float_type, warps);
    here.when(equal(here.lane(), 0), [&] { of_warps.store(here.indices().evaluate(here.warp()), x); });
    here.barrier();
    value total = of_warps.load(here.indices().evaluate(0));
    for (int warp = 1; warp < warps; ++warp)
        total = total + of_warps.load(here.indices().evaluate(warp));
    return total;
}

} // namespace

void supply_inline_sums(const block& here) {
    for (instruction_ref ins : here.body->source().body().instructions())
        if (ins->is<op::inline_sum>())
            here.body->supply(ins, sum_in_block(here, sum_in_thread(here, ins->input(0))));
}

} // namespace ingot::gpu
