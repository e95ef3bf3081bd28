#pragma once

#include <ingot/match/combinators.hpp>
#include <ingot/match/predicates.hpp>
#include <ingot/rewrite/pass_manager.hpp>

/// Patterns over instructions. A rewrite is a struct with `matcher()` and `apply(module&, const match::result&)`:
///
///     auto matcher() const { return match::name("neg")(match::arg(0)(match::name("neg").bind("inner"))); }
///     void apply(module& m, const match::result& found) const {
///         m.replace_instruction(found.root, found["inner"]->input(0));
///     }
namespace ingot::match {

result match_instruction(const module& m, instruction_ref ins, const pattern& wanted);
bool instruction_matches(const module& m, instruction_ref ins, const pattern& wanted);
/// The first instruction that matches.
result find_match(const module& m, const pattern& wanted);

struct rewrite {
    pattern matcher;
    std::function<void(module&, const result&)> apply;
};

/// Walks the module once, in order, and applies the first rewrite that matches each instruction in use.
/// A rewrite may add and replace instructions, but must leave their removal to `remove_dead_code`.
/// Returns the number of matches.
std::size_t apply_rewrites(module& m, const std::vector<rewrite>& rewrites);

/// `m` is a module or a `module_pass_manager`, and each `apply` takes either that or the module.
template <class Module, class... Rewrites>
std::size_t find_matches(Module& m, Rewrites&&... rewrites) {
    return apply_rewrites(get_module(m), {rewrite{rewrites.matcher(), [&](module& in, const result& found) {
                                                      if constexpr (requires { rewrites.apply(m, found); })
                                                          rewrites.apply(m, found);
                                                      else
                                                          rewrites.apply(in, found);
                                                  }}...});
}

/// A rewrite made of a pattern and a function, for `find_matches`.
struct finder {
    pattern wanted;
    std::function<void(module&, const result&)> apply;

    const pattern& matcher() const { return wanted; }
};
finder make_match_finder(pattern wanted, std::function<void(module&, const result&)> apply);
/// A rewrite that does nothing, and so keeps those after it from what any of the patterns matches.
template <std::convertible_to<pattern>... Patterns>
finder skip_matches(const Patterns&... patterns) {
    return make_match_finder(any_of(patterns...), [](module&, const result&) {});
}

/// MIGraphX's rewrites derive from this in order to see symbolic sizes. Here all see them.
struct supports_dynamic_shapes {};

} // namespace ingot::match
