#pragma once

#include <ingot/module.hpp>

/// Patterns over instructions. A rewrite is a struct with `matcher()` and `apply(module&, const match::result&)`:
///
///     auto matcher() const { return match::name("neg")(match::arg(0)(match::name("neg").bind("inner"))); }
///     void apply(module& m, const match::result& found) const {
///         m.replace_instruction(found.root, found["inner"]->input(0));
///     }
namespace ingot::match {

/// The instruction that matched, and the parts of the pattern that were bound to names.
struct result {
    instruction_ref root = nullptr;
    std::vector<std::pair<std::string, instruction_ref>> bound;

    instruction_ref operator[](std::string_view name) const;
    bool has(std::string_view name) const;
};
using matcher_result = result;

class pattern {
public:
    /// Tests an instruction, and gives the one that further conditions apply to, or null.
    using test = std::function<instruction_ref(instruction_ref, result&)>;

    explicit pattern(test run) : run_(std::move(run)) {}

    /// This pattern with more conditions, all of which must hold.
    template <std::same_as<pattern>... Conditions>
    pattern operator()(const Conditions&... conditions) const {
        return with({conditions...});
    }
    /// Records the instruction under `name`. A name that is bound twice must be the same instruction.
    pattern bind(std::string name) const;

    /// Leaves `found` as it was if there is no match.
    instruction_ref run(instruction_ref ins, result& found) const;

private:
    pattern with(std::vector<pattern> conditions) const;

    test run_;
};

pattern any();
/// The instruction satisfies a predicate.
pattern where(std::function<bool(instruction_ref)> predicate);
pattern name_in(std::vector<std::string> names);
/// The op has one of these names.
template <class... Names>
pattern name(const Names&... names) {
    return name_in({std::string(names)...});
}
/// Moves to an input: `arg(0)(name("dot"))`.
pattern arg(std::size_t i);
/// Exactly one instruction uses the result.
pattern used_once();
pattern is_literal();
pattern any_of(std::vector<pattern> alternatives);
pattern none_of(std::vector<pattern> alternatives);

struct either_arg {
    std::size_t first;
    std::size_t second;

    either_arg(std::size_t i, std::size_t j) : first(i), second(j) {}
    /// One of the two inputs matches `a`, and the other `b`.
    pattern operator()(const pattern& a, const pattern& b) const;
};

struct rewrite {
    pattern matcher;
    std::function<void(module&, const result&)> apply;
};

/// Walks the module once, in order, and applies the first rewrite that matches each instruction in use.
/// A rewrite may add and replace instructions, but must leave their removal to `remove_dead_code`.
/// Returns the number of matches.
std::size_t apply_rewrites(module& m, const std::vector<rewrite>& rewrites);

template <class... Rewrites>
std::size_t find_matches(module& m, const Rewrites&... rewrites) {
    return apply_rewrites(m, {rewrite{rewrites.matcher(),
                                      [&rewrites](module& in, const result& found) { rewrites.apply(in, found); }}...});
}

} // namespace ingot::match
