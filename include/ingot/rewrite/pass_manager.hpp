#pragma once

#include <string>

namespace ingot {

class module;
class pass;

/// What a pass may take in place of a module, in order to run other passes in the middle of its work.
class module_pass_manager {
public:
    explicit module_pass_manager(module& m) : module_(&m) {}

    module& get_module() const { return *module_; }
    /// The main module of the program.
    module* get_root_module() const;
    module* create_module(std::string name) const;
    module* create_module(std::string name, module body) const;
    /// As `run_passes` does, so dead code goes before and after.
    void run_pass(const pass& p) const;

private:
    module* module_;
};

inline module& get_module(module& m) { return m; }
inline module& get_module(module_pass_manager& manager) { return manager.get_module(); }

} // namespace ingot
