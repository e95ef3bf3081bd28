#pragma once

#include <ingot/generate.hpp>
#include <ingot/verify.hpp>

#include <cassert>
#include <unordered_map>

namespace ingot {

/// A program that `verify_main` checks against `ref`.
struct verify_case {
    std::string name;
    std::function<program()> create_program;
    /// A name for a group of cases, by which they can be selected.
    std::string section = "general";
    verify_options options;
    /// Gives some of the inputs, if it is set. The others are generated.
    std::function<parameter_map()> get_inputs;
    /// The sizes at which a symbolic program runs, all from one compile. If empty, a few small ones.
    std::vector<symbol_values> sizes;
    /// Gives `compile_options::passes` for a target, if it is set.
    std::function<std::vector<pass>(const target&)> get_passes;
};

void register_verify_case(verify_case added);

/// The whole of a test program's `main`: runs the registered cases that the command line selects.
int verify_main(int argc, const char* const* argv);

namespace detail {

std::string name_of_type(const std::type_info& type);

template <class T>
verify_case make_verify_case() {
    const T test{};
    verify_case made{name_of_type(typeid(T)), [] { return T{}.create_program(); }};
    if constexpr (requires { &T::get_passes; })
        made.get_passes = [](const target& t) { return T{}.get_passes(t); };
    if constexpr (requires { test.section(); })
        made.section = test.section();
    if constexpr (requires { static_cast<double>(test.get_tolerance()); })
        made.options.tolerance = tolerance{.epsilons = static_cast<double>(test.get_tolerance())};
    else if constexpr (requires { test.get_tolerance(); })
        made.options.tolerance = test.get_tolerance();
    if constexpr (requires { test.get_compile_options(); })
        made.options.compile = test.get_compile_options();
    if constexpr (requires { test.get_inputs(); })
        made.get_inputs = [] { return T{}.get_inputs(); };
    else if constexpr (requires { test.get_test_dims(); })
        made.get_inputs = [] {
            parameter_map inputs;
            for (const auto& [name, fixed] : T{}.get_test_dims())
                inputs[name] = generate_argument(fixed, std::hash<std::string>{}(name));
            return inputs;
        };
    if constexpr (requires { test.get_sizes(); })
        made.sizes = test.get_sizes();
    return made;
}

} // namespace detail

/// `struct name : verify_program<name> { program create_program() const; };` registers itself, as does each explicit
/// instantiation of such a template. It may also define `section()`, `get_compile_options()`, `get_inputs()`,
/// `get_sizes()`, `get_test_dims()`, which maps inputs to the shapes that they run at, and `get_tolerance()`, which
/// gives a `tolerance` or a number of epsilons.
template <class T>
struct verify_program { // NOLINT(bugprone-crtp-constructor-accessibility): a test is initialised as an aggregate.
private:
    static const bool registered;

    // Naming the address makes the compiler define `registered` for each T.
    using force_registration = std::integral_constant<const bool*, &registered>;
};

template <class T>
const bool verify_program<T>::registered = (register_verify_case(detail::make_verify_case<T>()), true);

} // namespace ingot

// Verify tests are written outside any namespace, as MIGraphX's are.
using ingot::verify_program; // NOLINT(google-global-names-in-headers, misc-unused-using-decls)
