#include "targets/gpu/passes/compaction.hpp"

#include "src/ir/op_registry.hpp"
#include "src/ops/ordering/ordering.hpp"
#include "src/ops/selection/choices.hpp"
#include "src/ops/term.hpp"

#include <ingot/own_kernel.hpp>

namespace ingot::passes {
namespace {

using kernel::value;
using kernel::values;

constexpr int threads = 256;
/// The elements of a thread, and the threads whose counts are added at once.
constexpr int run = 16;
constexpr int chunk = threads * run;

/// There is always one, which may be empty.
expr chunks_of(const expr& length) { return length / chunk + 1; }

/// The sum of the first `count` of a run of numbers.
value sum_of_first(const kernel::buffer& numbers, const value& first, const kernel::operand& count) {
    const value all = numbers.load(first, run, {16});
    value sum = first.owner().zero(int32_type);
    for (int i = 0; i < run; ++i)
        sum = sum + select(first.owner().integer(int32_type, i) < count, extract(all, i), 0);
    return sum;
}

/// (bools, the int64 running count at the end of each chunk) is `true_positions`.
struct compact_positions {
    static constexpr std::string_view name = "compact_positions";
    expr count = 1;

    static auto reflect(auto& self) { return fields(field("count", self.count)); }

    shape compute_shape(const input_shapes& inputs) const {
        inputs.expect_count(2);
        shape result = op::true_positions{count}.compute_shape(input_shapes{{inputs[0]}});
        const shape ends{int64_type, std::vector{chunks_of(inputs[0].dims()[0])}};
        if (inputs[1] != ends)
            fail("the running counts must be ", ends, ", not ", inputs[1]);
        return result;
    }

    argument evaluate(const shape& output, const input_values& inputs) const {
        return op::true_positions{count}.evaluate(output, {inputs[0]});
    }

    void generate(kernel_builder& k) const {
        if (k.threads() == 1)
            fail("it runs only on a GPU; compile the program from before the pass split_rows");
        k.set_threads(threads);
        const expr length = k.input_shapes()[0].dims()[0];
        k.for_each_block(chunks_of(length), [&](const value& block) {
            const kernel::buffer places = k.shared(int32_type, chunk);
            const value found = cast(list_places(k, block * chunk, places), int64_type);
            const value first = k.load(1, block) - found;
            k.for_each_in_block(found, [&](const value& i) {
                k.store(0, first + i, block * chunk + cast(places.load(i), int64_type),
                        {.mask = (first + i >= 0) & (first + i < k.size(count))});
            });
            k.code().when(block == 0, [&] {
                const value total = kernel::max(k.load(1, k.size(chunks_of(length) - 1)), 0);
                k.for_each_in_block(k.size(count) - total,
                                    [&](const value& i) { k.store(0, total + i, k.size(length)); });
            });
        });
    }

    /// Of this thread's elements, as 0 or 1.
    static value load_flags(kernel_builder& k, const value& first) {
        const kernel::buffer bytes = k.input(0).as(uint8_type);
        const value left = k.size(k.input_shapes()[0].dims()[0]) - first;
        const auto at_edge = [&] {
            values each;
            for (int i = 0; i < run; ++i)
                each.push_back(bytes.load(first + i, 1, {.mask = left > i}));
            return values{kernel::concat(each)};
        };
        const auto inside = [&] { return values{bytes.load(first, run, {16})}; };
        return cast(k.code().branch(left >= run, inside, at_edge)[0] != 0, int32_type);
    }

    /// Writes the places of the true elements within a chunk, and gives their number.
    static value list_places(kernel_builder& k, const value& first, const kernel::buffer& places) {
        kernel::function& f = k.code();
        const kernel::buffer of_threads = k.shared(int32_type, threads);
        const kernel::buffer of_runs = k.shared(int32_type, threads / run);
        const value thread = cast(k.thread(), int32_type);
        const value flags = load_flags(k, first + k.thread() * run);
        value own = f.zero(int32_type);
        for (int i = 0; i < run; ++i)
            own = own + extract(flags, i);
        of_threads.store(thread, own);
        k.barrier();
        const value in_run = sum_of_first(of_threads, thread / run * run, thread % run);
        f.when(thread % run == run - 1, [&] { of_runs.store(thread / run, in_run + own); });
        k.barrier();
        value next = sum_of_first(of_runs, f.zero(int32_type), thread / run) + in_run;
        for (int i = 0; i < run; ++i) {
            places.store(next, thread * run + i, {.mask = extract(flags, i) != 0});
            next = next + extract(flags, i);
        }
        k.barrier();
        return sum_of_first(of_runs, f.zero(int32_type), run);
    }
};

const op_registration registered{compact_positions{}};

} // namespace

instruction_ref positions_by_compaction(builder& b, instruction_ref positions) {
    instruction_ref mask = positions->input(0);
    const expr chunks = chunks_of(mask->dims()[0]);
    const op::term flags{b, op::pad_to(b, mask, {chunks * chunk})};
    const op::term counts = flags.reshaped({chunks, chunk}).to(int32_type).sum({1}).reshaped({chunks});
    return b.add(compact_positions{positions->dims()[0]}, mask, counts.to(int64_type).then(op::scan{}).get());
}

} // namespace ingot::passes
