#include "src/runtime/session/container_session.hpp"

#include <ingot/verify.hpp>

namespace ingot {

std::vector<tensor_info> inputs_of(const program& p) {
    std::vector<tensor_info> tensors;
    for (instruction_ref parameter : p.get_main_module()->get_parameters())
        tensors.push_back({parameter->parameter_name(), parameter->get_shape()});
    return runtime::group_containers(tensors);
}

std::vector<tensor_info> outputs_of(const program& p) {
    const std::vector<std::string> names = p.get_main_module()->get_output_names();
    std::vector<tensor_info> tensors;
    for (const shape& s : p.get_output_shapes())
        tensors.push_back({names.at(tensors.size()), s});
    return runtime::group_containers(tensors);
}

} // namespace ingot
