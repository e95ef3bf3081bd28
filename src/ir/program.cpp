#include "src/ir/builtin_ops.hpp"

#include <ingot/program.hpp>

namespace ingot {

program::program() : main_(std::make_unique<module>()) {}
program::program(const program& other)
    : metadata(other.metadata), source_files(other.source_files), assumptions(other.assumptions),
      main_(std::make_unique<module>(*other.main_)) {}
program::program(program&& other) noexcept = default;
program::~program() = default;

program& program::operator=(program other) noexcept {
    metadata = std::move(other.metadata);
    source_files = std::move(other.source_files);
    assumptions = std::move(other.assumptions);
    main_ = std::move(other.main_);
    return *this;
}

shape program::get_parameter_shape(const std::string& name) const {
    return main_->get_parameter(name)->as<builtin::parameter>().type;
}

std::map<std::string, shape> program::get_parameter_shapes() const {
    std::map<std::string, shape> shapes;
    for (instruction_ref parameter : main_->get_parameters())
        shapes.emplace(parameter->parameter_name(), get_parameter_shape(parameter->parameter_name()));
    return shapes;
}

} // namespace ingot
