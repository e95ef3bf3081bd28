#pragma once

#include <ingot/rewrite/pass_manager.hpp>

#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace ingot {

class module;
class program;

/// What a compile must know of a pass. A pass gives these by a member function `traits()`, if they are not the
/// defaults.
struct pass_traits {
    /// It is given the main module as it is. Any other pass is run on each straight stage of a program with control
    /// flow.
    bool sees_control_flow = false;
    /// It refers to nothing outside itself, so an executable may keep it to compile again for other sizes.
    bool is_self_contained = false;
    /// The name of the one target whose kernels it suits, or empty if it suits all.
    std::string target;
};

/// Any struct with `name()` and `apply(module&)`, or else `apply(module_pass_manager&)`.
class pass {
public:
    template <class Pass>
        requires(!std::same_as<Pass, pass>) && requires(const Pass& p, module& m) { p.apply(m); }
    pass(Pass p) : name_(p.name()), traits_(traits_of(p)), apply_([p = std::move(p)](module& m) { p.apply(m); }) {}
    template <class Pass>
        requires(!requires(const Pass& p, module& m) { p.apply(m); }) &&
                    requires(const Pass& p, module_pass_manager& manager) { p.apply(manager); }
    pass(Pass p)
        : name_(p.name()), traits_(traits_of(p)), apply_([p = std::move(p)](module& m) {
              module_pass_manager manager{m};
              p.apply(manager);
          }) {}

    const std::string& name() const { return name_; }
    const pass_traits& traits() const { return traits_; }
    void apply(module& m) const { apply_(m); }

private:
    template <class Pass>
    static pass_traits traits_of(const Pass& p) {
        if constexpr (requires { p.traits(); })
            return p.traits();
        else
            return {};
    }

    std::string name_;
    pass_traits traits_;
    std::function<void(module&)> apply_;
};

/// Runs the passes in order on the main module. After each, it removes dead code and checks that the program is
/// valid and has the outputs that it had; an error names the pass at fault.
void run_passes(program& p, const std::vector<pass>& passes);
void run_passes(module& m, const std::vector<pass>& passes);

/// One of Ingot's own passes, with its default settings.
pass make_pass(std::string_view name);
std::vector<std::string> pass_names();

} // namespace ingot
