#include "passes/analysis/graph_element.hpp"

namespace ingot {

std::vector<index_source> sources_of(instruction_ref view, const tensor_index& index) {
    return view->get_operator().source_of({view->input_shapes(), view->get_shape(), index, {}}).sources;
}

bool graph_element::leave_view() {
    if (!ins->get_operator().is_view() || ins->inputs().size() != 1)
        return false;
    const std::vector<index_source> sources = sources_of(ins, index);
    if (sources.size() != 1 || !proved(sources[0].when))
        return false;
    *this = {ins->input(0), sources[0].index};
    return true;
}

graph_element graph_element::before_views() const {
    graph_element x = *this;
    while (x.leave_view()) {
    }
    return x;
}

} // namespace ingot
