#include "targets/codegen/reduction.hpp"
#include "targets/cpu/cost.hpp"
#include "targets/cpu/generators.hpp"
#include "targets/cpu/sweep.hpp"

namespace ingot::cpu {
namespace {

constexpr std::int64_t most_columns = 3;
/// The sum has one accumulator, so it must be short to be accurate.
constexpr std::int64_t most_depth = 512;

/// `index` with the entry that is `from_end` places before its last one replaced.
tensor_index replaced(tensor_index index, std::size_t from_end, const expr& k) {
    index[index.size() - 1 - from_end] = k;
    return index;
}

/// A single row uses each element of the right operand once, so a copy of that into panels would be all the work.
bool streams_right_operand(const codegen::fused_kernel& source) {
    instruction_ref right = source.domain().cores().front()->input(1);
    const tensor_index at = index_symbols("@at", right->dims());
    const auto read = source.find_direct_read(right, {at});
    return source.domain().dims().end()[-2] == 1 && !source.is_constant(right) && read && at.back().is_symbol() &&
           !(read->offset - at.back()).depends_on(at.back());
}

} // namespace

bool is_thin_contract(const codegen::fused_kernel& source) {
    const std::vector<expr>& dims = source.domain().dims();
    const expr& depth = source.domain().cores().front()->input(0)->dims().back();
    if (depth * product(dims) == 0)
        return true;
    const bool has_batch = product(std::span{dims}.first(dims.size() - 2)) != 1;
    return has_batch && proved(less_equal(depth, most_depth)) &&
           (proved(less_equal(dims.back(), most_columns)) || streams_right_operand(source));
}

expr generate_thin_contract(codegen::emitter& e) {
    const codegen::fused_kernel& source = e.source();
    instruction_ref core = source.domain().cores().front();
    const expr& depth = core->input(0)->dims().back();
    const codegen::row_layout layout(source);

    const auto touched = [&](const tensor_index& row) {
        const tensor_index at = layout.index(row, tensor_index{});
        accesses all = accesses_of(source, at);
        for (std::size_t side = 0; side < 2 && depth != 0; ++side)
            for (element_access& read :
                 reads_for(source, core->input(side), replaced(at, side, expr::index("@k", depth))))
                all.push_back(std::move(read));
        return all;
    };
    const int lanes = native_lanes(e.code().target());
    const sweep walk = cheapest_sweep(layout.row_dims(), {lanes, 4 * lanes, arithmetic_cost(source.body()), touched});

    return share_out(e, walk, walk.step_cost * (depth + 1), [&](const codegen::position& row) {
        const codegen::position at{layout.index(row.index, tensor_index{}), row.valid};
        const auto add_product = [&](const expr& k, const kernel::values& sum) {
            const kernel::value left = e.compute(core->input(0), {replaced(at.index, 0, k), at.valid});
            const kernel::value right = e.compute(core->input(1), {replaced(at.index, 1, k), at.valid});
            const element_type type = sum.front().type();
            return kernel::values{fma(cast(left, type), cast(right, type), sum.front())};
        };
        const kernel::value zero = e.code().zero(compute_type(core->type()), walk.lanes);
        e.define(core, at, loop(e, {0, depth}, depth, {zero}, add_product).front());
        e.store_positions(at);
    });
}

} // namespace ingot::cpu
