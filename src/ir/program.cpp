#include "src/ir/builtin_ops.hpp"

#include <ingot/program.hpp>

#include <algorithm>
#include <utility>

namespace ingot {

program::program() : main_(std::make_unique<module>()) {}
program::program(module main) : main_(std::make_unique<module>(std::move(main))) {}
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

module* program::create_module(std::string name, module body) {
    return main_->create_module(std::move(name), std::move(body));
}

std::vector<module*> program::get_modules() {
    std::vector<module*> all{main_.get()};
    for (std::size_t i = 0; i < all.size(); ++i)
        std::ranges::copy(all[i]->get_sub_modules(), std::back_inserter(all));
    return all;
}

std::vector<const module*> program::get_modules() const {
    const std::vector<module*> all = const_cast<program&>(*this).get_modules();
    return {all.begin(), all.end()};
}

module* program::get_module(const std::string& name) {
    for (module* each : get_modules())
        if (each->name() == name)
            return each;
    fail("no instruction of the program has a module named '", name, "'");
}

const module* program::get_module(const std::string& name) const {
    return const_cast<program&>(*this).get_module(name);
}

program& program::sort() {
    for (module* each : get_modules())
        each->sort();
    return *this;
}

std::map<std::string, shape> program::get_parameter_shapes() const {
    std::map<std::string, shape> shapes;
    for (instruction_ref parameter : main_->get_parameters())
        shapes.emplace(parameter->parameter_name(), get_parameter_shape(parameter->parameter_name()));
    return shapes;
}

} // namespace ingot
