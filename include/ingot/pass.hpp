#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace ingot {

class module;
class program;

/// Any struct with `name()` and `apply(module&)`.
class pass {
public:
    template <class Pass>
        requires(!std::same_as<Pass, pass>) && requires(const Pass& p, module& m) { p.apply(m); }
    pass(Pass p) : name_(p.name()), apply_([p = std::move(p)](module& m) { p.apply(m); }) {}

    const std::string& name() const { return name_; }
    void apply(module& m) const { apply_(m); }

private:
    std::string name_;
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
