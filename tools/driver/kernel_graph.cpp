#include "kernel_graph.hpp"

#include <algorithm>
#include <unordered_map>

namespace ingot::driver {
namespace {

bool is_launched(instruction_ref ins) {
    const auto has_elements = [](const shape& result) { return result.element_count() != 0; };
    return ins->name() == "fused" && std::ranges::any_of(ins->get_shape().sub_shapes(), has_elements);
}

template <class T>
void add_all_once(std::vector<T>& list, const std::vector<T>& more) {
    for (const T& item : more)
        if (std::ranges::find(list, item) == list.end())
            list.push_back(item);
}

} // namespace

std::vector<kernel_links> link_kernels(const program& optimized, const executable& exe) {
    const module& m = *optimized.get_main_module();
    std::vector<kernel_links> launches;
    // Where each value comes from, through the views that lie between kernels.
    std::unordered_map<instruction_ref, kernel_links> origins;
    for (instruction_ref ins : m.instructions()) {
        kernel_links read;
        if (ins->is_parameter())
            read.inputs = {ins->parameter_name()};
        for (instruction_ref input : ins->inputs()) {
            add_all_once(read.sources, origins.at(input).sources);
            add_all_once(read.inputs, origins.at(input).inputs);
        }
        if (is_launched(ins)) {
            read.results = ins->get_shape().sub_shapes();
            launches.push_back(std::move(read));
            origins[ins] = {.sources = {launches.size() - 1}};
        } else {
            origins[ins] = std::move(read);
        }
    }
    const std::vector<std::string> names = m.get_output_names();
    const std::vector<instruction_ref> results = m.get_returns();
    for (std::size_t i = 0; i < results.size(); ++i)
        for (const std::size_t writer : origins.at(results[i]).sources)
            launches[writer].outputs.push_back(names[i]);
    if (launches.size() != exe.kernels().size())
        launches.clear();
    return launches;
}

} // namespace ingot::driver
