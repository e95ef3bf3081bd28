#include <ingot/module.hpp>
#include <ingot/pass.hpp>

namespace ingot {

module* module_pass_manager::get_root_module() const { return &module_->get_root(); }
module* module_pass_manager::create_module(std::string name) const { return module_->create_module(std::move(name)); }

module* module_pass_manager::create_module(std::string name, module body) const {
    return module_->create_module(std::move(name), std::move(body));
}

void module_pass_manager::run_pass(const pass& p) const { run_passes(*module_, {p}); }

} // namespace ingot
