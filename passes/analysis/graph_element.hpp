#pragma once

#include <ingot/module.hpp>

namespace ingot {

/// Where the element at `index` of a view comes from. The view looks nothing up.
std::vector<index_source> sources_of(instruction_ref view, const tensor_index& index);

/// One element of an instruction's result.
struct graph_element {
    instruction_ref ins = nullptr;
    tensor_index index;

    /// Moves to the input that has the same element, if this is a view that always takes it from there.
    bool leave_view();
    graph_element before_views() const;
    /// What an elementwise op computes it from, before any views.
    graph_element input(std::size_t number) const { return graph_element{ins->input(number), index}.before_views(); }

    friend bool operator==(const graph_element&, const graph_element&) = default;
};

} // namespace ingot
