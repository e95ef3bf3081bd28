// Chooses the kernel of a scan, a sort or a scatter. Searches, atomics and the scans of many or short rows give each
// thread a position of its own.
#include "targets/gpu/sort/ordering.hpp"

#include "src/base/expr_node.hpp"
#include "src/ops/ordering/digits.hpp"
#include "src/ops/ordering/scatter_along.hpp"
#include "src/ops/selection/choices.hpp"
#include "src/ops/signals/dft.hpp"
#include "targets/codegen/ordering.hpp"
#include "targets/gpu/arch/card.hpp"
#include "targets/gpu/block.hpp"
#include "targets/gpu/generators.hpp"
#include "targets/gpu/passes/atomic_scatter.hpp"
#include "targets/kernel/atomics.hpp"

namespace ingot::gpu {
namespace {

using codegen::position;
using kernel::value;

constexpr int threads = 128;
/// One thread scans a row of up to this length.
constexpr std::int64_t short_row = 16;

/// A thread takes `lanes` neighbours along the last dimension, which is a multiple of that.
expr for_each_position(const chip& target, codegen::emitter& e, std::vector<expr> dims, int lanes,
                       void (*body)(codegen::emitter&, const position&)) {
    dims.back() = dims.back() / lanes;
    const expr count = product(dims);
    const expr blocks = ceil_div(count, threads);
    const block own{target, e, threads, blocks};
    const expr number = own.number * threads + own.thread;
    own.when(less(number, count), [&] {
        position at{delinearize(e.indices().bind(e.indices().evaluate(number), count), dims)};
        at.index.back() = at.index.back() * lanes + codegen::index_values::lane(lanes);
        body(e, at);
    });
    return blocks;
}

/// Neighbours that share their segments look up each of its rows once, as far as that leaves enough threads.
int segment_lanes(const chip& target, instruction_ref core) {
    constexpr std::int64_t enough_threads = 1024;
    int lanes = codegen::lanes_axis(core) ? std::min(32 / static_cast<int>(size_of(core->type())), 8) : 1;
    while (lanes > 1 &&
           (content(core->dims().back()) % lanes != 0 ||
            core->get_shape().element_count().range().high / lanes < enough_threads * target.nominal_multiprocessors))
        lanes /= 2;
    return lanes;
}

expr generate_search(const chip& target, codegen::emitter& e) {
    return for_each_position(target, e, e.source().domain().dims(), segment_lanes(target, core_of(e.source())),
                             codegen::store_searched);
}

expr generate_thread_scan(const chip& target, codegen::emitter& e) {
    return for_each_position(target, e, rows_of(core_of(e.source())), 1, codegen::scan_row);
}

/// The result has been cleared by the launch before.
expr generate_atomics(const chip& target, codegen::emitter& e) {
    instruction_ref core = core_of(e.source());
    const std::vector<expr>& dims = core->input(0)->dims();
    const std::size_t axis = codegen::ordering_axis(core);
    const expr count = product(dims);
    const int each = count.range().high > std::int64_t{1024} * target.nominal_multiprocessors ? 4 : 1;
    const expr blocks = ceil_div(count, threads * each);
    const block own{target, e, threads, blocks};
    std::vector<std::function<void()>> atomics;
    const auto start = [&](int i) {
        const expr number = (own.number * each + i) * threads + own.thread;
        const position at{delinearize(own.clamp(number, count), dims)};
        const value place = e.compute(core->input(0), at);
        const value update = e.compute(core->input(1), at);
        atomics.emplace_back([=, &e] {
            const expr length = core->dims()[axis];
            e.code().when(
                e.indices().test(less(number, count)) & (place >= 0) & (place < e.indices().size(length)), [&] {
                    const position to = codegen::with_index(at, axis, e.indices().bind(place, length));
                    (core->as<op::scatter_atomic>().reduction == "add" ? kernel::atomic_add : kernel::atomic_max)(
                        e.output_buffer(0).at(e.indices().evaluate(e.source().output_offset(0, to.index))), update);
                });
        });
    };
    e.with_late_faults([&] {
        for (int i = 0; i < each && count != 0; ++i)
            start(i);
    });
    for (const auto& emit : atomics)
        emit();
    return blocks;
}

} // namespace

std::vector<expr> rows_of(instruction_ref core) {
    std::vector<expr> dims = core->dims();
    dims[codegen::ordering_axis(core)] = 1;
    return dims;
}

std::vector<codegen::kernel_plan> plan_ordering(const chip& target, const codegen::fused_kernel& source) {
    instruction_ref core = core_of(source);
    const auto plan = [&](expr (*generate)(const chip&, codegen::emitter&), const expr& guard = 1) {
        return codegen::kernel_plan{guard, std::bind_front(generate, std::cref(target))};
    };
    if (passes::scatters_within_blocks(core))
        return {plan(generate_row_scatter)};
    if (core->is<op::scatter_along>() || core->is<op::true_positions>())
        fail("no GPU kernel can be generated for ", core->describe(), "; run the pass split_rows first");
    if (core->is<op::topk_indices>())
        return plan_merge_sort(target, source);
    if (has_fft_kernel(target, core))
        return {plan(generate_fft)};
    if (core->is<op::fft>() || core->is<op::suppress_by_key>())
        fail("no GPU kernel can be generated for ", core->describe(), "; it needs the pass decompose first");
    if (core->is<op::suppress_boxes>())
        return {plan(generate_suppression)};
    if (core->is<op::count_digits>())
        return {plan(generate_digit_count)};
    if (core->is<op::sort_by_digit>())
        return {plan(generate_digit_sort)};
    if (core->is<op::scatter_atomic>())
        return {plan(generate_atomics)};
    if (!core->is<op::scan>())
        return {plan(generate_search)};

    expr by_thread = less_equal(core->dims()[codegen::ordering_axis(core)], short_row);
    if (codegen::lanes_axis(core))
        by_thread = either(by_thread, at_least_per_multiprocessor(target, product(rows_of(core)), target.warp_size));
    if (proved(by_thread) || refuted(by_thread))
        return {plan(proved(by_thread) ? generate_thread_scan : generate_row_scan)};
    return {plan(generate_thread_scan, by_thread), plan(generate_row_scan)};
}

} // namespace ingot::gpu
