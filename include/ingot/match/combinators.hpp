#pragma once

#include <ingot/match/pattern.hpp>

/// Patterns that are made of patterns, and that move through the graph. Where one can match in several ways, each way
/// is tried until the whole pattern matches.
namespace ingot::match {

/// A function of any number of patterns, which also takes them as a list.
struct combinator {
    std::function<pattern(std::vector<pattern>)> combine;

    pattern operator()(std::vector<pattern> parts) const { return combine(std::move(parts)); }
    template <std::convertible_to<pattern>... Parts>
    pattern operator()(const Parts&... parts) const {
        return combine({pattern(parts)...});
    }
};

/// Lists some neighbours of an instruction.
using selector = std::function<void(instruction_ref, const std::function<void(instruction_ref)>&)>;
selector inputs();
/// Each user once.
selector outputs();

/// `any_of(a, b)` tries its parts on the instruction, and `any_of[outputs()](a, b)` on each of its users.
struct quantifier {
    enum class kind : std::uint8_t { all, any, none };
    kind needs;

    pattern operator()(std::vector<pattern> parts) const;
    template <std::convertible_to<pattern>... Parts>
    pattern operator()(const Parts&... parts) const {
        return (*this)(std::vector<pattern>{pattern(parts)...});
    }
    combinator operator[](selector neighbours) const;
};
inline constexpr quantifier all_of{quantifier::kind::all};
inline constexpr quantifier any_of{quantifier::kind::any};
inline constexpr quantifier none_of{quantifier::kind::none};

/// Moves to an input: `arg(0)(name("dot"))`.
pattern arg(std::size_t i);
/// Moves to the user, if there is exactly one.
extern const named_pattern output;
/// Moves to the instruction that an earlier part bound to `name`.
pattern var(std::string name);

struct either_arg {
    std::size_t first;
    std::size_t second;

    either_arg(std::size_t i, std::size_t j) : first(i), second(j) {}
    /// One of the two inputs matches `a`, and the other `b`.
    pattern operator()(const pattern& a, const pattern& b) const;
};

struct any_arg {
    std::size_t first;
    std::size_t second;

    any_arg(std::size_t i, std::size_t j) : first(i), second(j) {}
    /// At least one of the two inputs matches.
    pattern operator()(const pattern& part) const;
};

/// A `combinator` that is a constant of the library.
struct named_combinator {
    pattern (*combine)(std::vector<pattern>);

    pattern operator()(std::vector<pattern> parts) const { return combine(std::move(parts)); }
    template <std::convertible_to<pattern>... Parts>
    pattern operator()(const Parts&... parts) const {
        return combine({pattern(parts)...});
    }
};

/// There is one input for each part, and matches it.
extern const named_combinator args;
/// Moves to the input for as long as the instruction has only one, and matches any part.
extern const named_combinator skip;
/// Moves to the only user, and on for as long as that matches any part and has only one user itself.
extern const named_combinator skip_output;
/// The parts hold for what lies behind any `broadcast`, `multibroadcast` and `contiguous`.
extern const named_combinator skip_broadcasts;
/// Likewise, and behind any `convert`.
extern const named_combinator skip_broadcasts_converts;
/// Each part arrives at an instruction with this one's shape: `same_shape(arg(0))`.
extern const named_combinator same_shape;
/// Likewise for the dimensions alone.
extern const named_combinator same_lens;
/// `tree(name("add"), a, b, c)`: binary ops that match the first part, nested in any way, whose leaves match the other
/// parts from left to right.
extern const named_combinator tree;
/// Likewise, with the leaves in any order. Each part takes a leaf of its own.
extern const named_combinator unordered_tree;

/// `trace("label")(part)` matches as the part does, and prints each instruction that it is tried on, with the outcome.
combinator trace(std::string label);
/// These print only for one outcome.
combinator trace_found(std::string label);
combinator trace_not_found(std::string label);

} // namespace ingot::match
