// A kernel walks its domain in the order in which its main input lies in memory, and writes each result in the
// order in which it walks. A convolution is a product whose columns are the channels, so its result comes out
// channels-last, and the kernels that follow keep that, with no rule about images. Only the program's own inputs and
// outputs are bound to row-major order, and the parts of a concat that is written in place to the first one's.
#include "passes/analysis/attribute_of.hpp"
#include "passes/analysis/kernel_domain.hpp"
#include "passes/fusion/ordering_cores.hpp"
#include "passes/memory/storage.hpp"
#include "passes/passes.hpp"
#include "src/ops/primitives.hpp"
#include "src/ops/views/stored_transpose.hpp"

#include <algorithm>
#include <numeric>
#include <ranges>

namespace ingot::passes {
namespace {

using permutation = std::vector<std::int64_t>;

/// Orders the dimensions by how far a step along each moves `offset`. Those that don't move it keep their places.
permutation order_by_stride(const expr& offset, const tensor_index& index) {
    const auto offset_after_step = [&](const expr& along, std::int64_t step) {
        return typical_value(offset.transform([&](const expr& symbol) -> expr {
            return std::ranges::find(index, symbol) == index.end() ? symbol : expr{symbol == along ? step : 0};
        }));
    };
    const std::int64_t origin = offset_after_step(0, 0);
    std::vector<std::int64_t> strides;
    permutation moving;
    for (const expr& each : index) {
        strides.push_back(each.is_constant() ? 0 : std::abs(offset_after_step(each, 1) - origin));
        // A few neighbours may share an element, as the filters of one channel do.
        if (const std::int64_t steps = std::min<std::int64_t>(each.range().high, 8);
            strides.back() == 0 && !each.is_constant() && steps > 1)
            strides.back() = (std::abs(offset_after_step(each, steps) - origin) + steps - 1) / steps;
        if (strides.back() != 0)
            moving.push_back(static_cast<std::int64_t>(strides.size()) - 1);
    }
    std::ranges::sort(moving, {}, [&](std::int64_t axis) { return std::pair{-strides[axis], axis}; });
    permutation order = identity_permutation(index.size());
    auto next = moving.begin();
    for (std::int64_t& axis : order)
        if (strides[axis] != 0)
            axis = *next++;
    // The few repeats of an upsampled pixel stay beside its axis, and do not come between its channels.
    constexpr std::int64_t few_repeats = 8;
    if (const std::size_t rank = index.size(); rank > 2 && strides[rank - 1] == 0 && strides[rank - 2] != 0 &&
                                               !index.back().is_constant() && index.back().range().high < few_repeats)
        std::rotate(std::ranges::find(order, rank - 2) + 1, order.end() - 1, order.end());
    return order;
}

/// The offset, in terms of the domain's position, at which the kernel reads its main input, which is mostly the
/// largest.
expr offset_in_main_input(instruction_ref kernel, const kernel_domain& domain) {
    const module& body = *kernel->module_inputs().at(0);
    std::unordered_map<instruction_ref, tensor_index> read_at;
    for (instruction_ref root : domain.cores().empty() ? body.get_returns() : domain.cores().front()->inputs())
        read_at.emplace(root, domain.position());
    const std::vector<instruction_ref> all = body.instructions();
    for (instruction_ref ins : std::views::reverse(all)) {
        if (!read_at.contains(ins))
            continue;
        const tensor_index index = read_at.at(ins);
        const operation& op = ins->get_operator();
        // Positions that come from data count as running along with the index that they take the place of.
        const auto lookup = [ins](std::size_t, const tensor_index& at, const expr&) {
            return ins->name() == "gather_elements"
                       ? at[normalize_axis(attribute_of<std::int64_t>(ins, "axis"), at.size())]
                       : std::accumulate(at.begin(), at.end(), expr{0});
        };
        if (op.is_view())
            for (const index_source& from :
                 op.source_of({ins->input_shapes(), ins->get_shape(), index, lookup}).sources)
                read_at.emplace(ins->input(from.input), from.index);
        else
            for (instruction_ref input : ins->inputs())
                read_at.emplace(input, index);
    }

    expr offset = 0;
    std::pair<bool, std::int64_t> largest{false, 0};
    for (std::size_t i = 0; i < kernel->inputs().size(); ++i) {
        instruction_ref parameter = body.get_parameters()[i];
        const std::int64_t size = typical_value(parameter->get_shape().element_count());
        if (size == 0 || !read_at.contains(parameter))
            continue;
        const expr own = offset_in(parameter, layout_of(kernel->input(i)), read_at.at(parameter));
        // A reduction that samples a small image loads more from that than from its tables, however large they are.
        const auto moves = [&](const expr& axis) { return axis.is_constant() || own.depends_on(axis); };
        const std::pair rank{!domain.cores().empty() && std::ranges::all_of(domain.position(), moves), size};
        if (rank > largest) {
            offset = own;
            largest = rank;
        }
    }
    return offset;
}

permutation choose_order(instruction_ref kernel, const kernel_domain& domain,
                         const std::vector<instruction_ref>& owners, const layout_map& layouts) {
    if (domain.family() == kernel_family::contract || !domain.groups().empty() ||
        (!domain.cores().empty() && ordering_family(domain.cores()[0])))
        return identity_permutation(domain.dims().size());
    if (domain.family() == kernel_family::attention) {
        // A token's heads lie together, as the projection that follows reads them.
        permutation order = identity_permutation(domain.dims().size());
        if (order.size() >= 5)
            std::swap(order[order.size() - 3], order[order.size() - 2]);
        return order;
    }
    if (domain.cores().empty())
        for (instruction_ref owner : owners)
            if (layouts.contains(owner))
                return layouts.at(owner);
    return order_by_stride(offset_in_main_input(kernel, domain), domain.position());
}

void choose_for(module& m, instruction_ref kernel, const buffer_map& buffers, layout_map& layouts) {
    const module& body = *kernel->module_inputs().at(0);
    const std::vector<instruction_ref> results = body.get_returns();
    // A result that nothing uses stands for itself.
    std::vector<instruction_ref> owners = results;
    for (instruction_ref user : kernel->outputs())
        owners.at(static_cast<std::size_t>(user->as<op::get_tuple_elem>().index)) = buffers.owner_of(user);

    for (std::size_t i = 0; i < results.size(); ++i)
        if (results[i]->is<op::stored_transpose>())
            layouts.try_emplace(owners[i], identity_permutation(results[i]->dims().size()));

    const kernel_domain domain{body};
    // Merged maps have no one domain, and keep the layouts that they have.
    const auto has_other_dims = [&](instruction_ref result) { return result->dims() != domain.dims(); };
    if (domain.cores().empty() && std::ranges::any_of(results, has_other_dims))
        return;
    op::fused chosen = kernel->as<op::fused>();
    chosen.order = choose_order(kernel, domain, owners, layouts);
    chosen.layouts.clear();
    for (std::size_t i = 0; i < results.size(); ++i) {
        const tensor_index index = index_symbols("#r", results[i]->dims());
        const expr moment = linearize(permute(domain.position_of(results[i], index), chosen.order),
                                      permute(domain.dims(), chosen.order));
        chosen.layouts.push_back(layouts.try_emplace(owners[i], order_by_stride(moment, index)).first->second);
    }
    m.replace_instruction(kernel, chosen, kernel->inputs(), kernel->module_inputs());
}

} // namespace

void choose_layouts::apply(module& m) {
    m.ensure_return();
    const buffer_map buffers{m};
    layout_map layouts = required_layouts(m);
    for (instruction_ref ins : m.instructions())
        if (ins->is<op::fused>())
            choose_for(m, ins, buffers, layouts);
}

} // namespace ingot::passes
