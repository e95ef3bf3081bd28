#include "targets/cpu/passes/pack_weights.hpp"

#include "passes/analysis/graph_facts.hpp"
#include "passes/analysis/literal_views.hpp"
#include "src/base/pages.hpp"
#include "src/ops/primitives.hpp"

#include <ingot/builder.hpp>

#include <algorithm>
#include <cstring>
#include <utility>

namespace ingot {
namespace {

literal as_panels(const argument& matrices, std::size_t width) {
    std::vector<std::size_t> lens = matrices.get_shape().lens();
    const std::size_t columns = lens.back();
    const std::size_t depth = lens[lens.size() - 2];
    const std::size_t panels = (columns + width - 1) / width;
    lens.back() = width;
    lens.insert(lens.end() - 2, panels);

    const argument packed(shape{matrices.get_shape().type(), lens});
    const std::size_t size = size_of(packed.get_shape().type());
    for (std::size_t row = 0; row < matrices.get_shape().elements() / columns; ++row) {
        for (std::size_t panel = 0; panel < panels; ++panel) {
            const std::size_t packed_row = (row / depth * panels + panel) * depth + row % depth;
            std::memcpy(packed.data() + packed_row * width * size,
                        matrices.data() + (row * columns + panel * width) * size,
                        std::min(width, columns - panel * width) * size);
        }
    }
    return literal{packed};
}

instruction_ref restore(builder& b, instruction_ref panels, std::vector<expr> dims) {
    const std::size_t last = dims.size() - 1;
    std::vector<std::int64_t> order = identity_permutation(dims.size() + 1);
    std::swap(order[last - 1], order[last]);
    const expr columns = dims.back();
    dims.back() = panels->dims()[last - 1] * panels->dims().back();
    return b.slice(b.reshape(b.transpose(panels, order), dims), static_cast<std::int64_t>(last), 0, columns);
}

/// The same matrices from a packed literal, or `matrices` itself if they are not worth packing.
instruction_ref packed_copy(const pack_weights& pass, builder& b, instruction_ref matrices) {
    const std::vector<instruction_ref> chain = views_of_literal(matrices);
    if (chain.empty() || matrices->get_shape().elements() == 0)
        return matrices;
    const std::int64_t columns = matrices->dims().back().constant();
    const std::int64_t width = pass.panel_width(matrices->type(), columns);
    const bool is_one_panel = chain.size() == 1 && columns == width;
    if (is_one_panel || 2 * columns <= width)
        return matrices;
    const literal panels = as_panels(evaluate_views(chain), static_cast<std::size_t>(width));
    release_pages(chain.front()->get_literal().get_argument());
    return restore(b, b.constant(panels), matrices->dims());
}

} // namespace

void pack_weights::apply(module& m) const {
    std::unordered_map<instruction_ref, instruction_ref> copies;
    for (instruction_ref ins : m.instructions()) {
        if (!is_product(ins))
            continue;
        builder b(m, ins);
        instruction_ref matrices = without_batch_broadcast(ins->input(1));
        const auto [copy, is_new] = copies.try_emplace(matrices);
        if (is_new)
            copy->second = packed_copy(*this, b, matrices);
        if (copy->second == matrices)
            continue;
        instruction_ref unused = ins->input(1);
        m.replace_instruction(ins, operation{ins->get_operator()}, ins->input(0),
                              b.broadcast(copy->second, unused->dims()));
        // The old weights go at once, so that only one of them is ever held twice.
        while (unused != nullptr && unused->outputs().empty()) {
            instruction_ref source = unused->is_literal() ? nullptr : unused->input(0);
            copies.erase(unused);
            m.remove_instruction(std::exchange(unused, source));
        }
    }
}

} // namespace ingot
