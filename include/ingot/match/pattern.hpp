#pragma once

#include <ingot/module.hpp>

#include <optional>

namespace ingot::match {

class pattern;

/// The parts of a pattern that were bound to names, in the order in which they matched.
class bindings {
public:
    using entries = std::vector<std::pair<std::string, instruction_ref>>;

    /// An error if nothing has that name.
    instruction_ref operator[](std::string_view name) const;
    instruction_ref at(std::string_view name) const { return (*this)[name]; }
    entries::const_iterator find(std::string_view name) const;
    bool contains(std::string_view name) const { return find(name) != end(); } // NOLINT(*-container-contains)
    std::size_t count(std::string_view name) const { return contains(name) ? 1 : 0; }

    entries::const_iterator begin() const { return entries_.begin(); }
    entries::const_iterator end() const { return entries_.end(); }
    std::size_t size() const { return entries_.size(); }
    bool empty() const { return entries_.empty(); }

private:
    friend class pattern;
    entries entries_;
};

/// A match. `found.root` and `found["x"]` are also spelled `found.result` and `found.instructions["x"]`.
struct matcher_result {
    /// Where nothing matched, `root` is null and `result` is the module's `end()`.
    instruction_ref root;
    instruction_ref result = root;
    bindings instructions;

    instruction_ref operator[](std::string_view name) const { return instructions[name]; }
    bool has(std::string_view name) const { return instructions.contains(name); }
    /// Tries a further pattern, and keeps what it binds.
    bool matched(const pattern& more, std::optional<instruction_ref> ins);
    void debug_print() const;
};
using result = matcher_result;
/// The match so far, as a matcher of one's own is given it.
using matcher_context = matcher_result;

/// The rest of a pattern: it takes the instruction that a part arrived at, and says whether all that follows matches.
/// It only refers to the function that it is made from.
class continuation {
public:
    template <class Rest>
        requires(!std::same_as<Rest, continuation>)
    continuation(const Rest& rest)
        : rest_(&rest),
          call_([](const void* self, instruction_ref ins) -> bool { return (*static_cast<const Rest*>(self))(ins); }) {}

    bool operator()(instruction_ref ins) const { return call_(rest_, ins); }

private:
    const void* rest_;
    bool (*call_)(const void*, instruction_ref);
};

class pattern {
public:
    /// Tests an instruction, and gives the one that further conditions apply to, or null.
    using test = std::function<instruction_ref(instruction_ref, result&)>;
    /// Offers each way in which it matches an instruction to the rest, until that accepts one. If the rest accepts
    /// none, it leaves the match as it was. That is all there is to backtracking.
    using search = std::function<bool(instruction_ref, result&, continuation)>;

    explicit pattern(test run);
    explicit pattern(search ways);

    /// This pattern with more conditions, all of which must hold.
    template <std::convertible_to<pattern>... Conditions>
    pattern operator()(const Conditions&... conditions) const {
        return with({pattern(conditions)...});
    }
    pattern with(std::vector<pattern> conditions) const;
    /// Records the instruction under `name`: the one that a `test`, such as `arg`, gives, else the one at which the
    /// pattern starts. A name that is bound twice must be the same instruction.
    pattern bind(std::string name) const;

    /// The first way to match. Leaves `found` as it was if there is none.
    instruction_ref run(instruction_ref ins, result& found) const;
    std::optional<instruction_ref> match(result& found, instruction_ref ins) const;
    bool for_each_way(instruction_ref ins, result& found, continuation rest) const;

private:
    std::shared_ptr<const search> ways_;
    bool binds_arrival_ = false;
};

/// A pattern that takes no arguments, and so may be written with or without parentheses.
struct named_pattern {
    pattern (*make)();

    operator pattern() const { return make(); }
    template <std::convertible_to<pattern>... Conditions>
    pattern operator()(const Conditions&... conditions) const {
        return make()(conditions...);
    }
    pattern bind(std::string name) const { return make().bind(std::move(name)); }
    std::optional<instruction_ref> match(result& found, instruction_ref ins) const { return make().match(found, ins); }
};

/// The instruction satisfies a predicate.
pattern where(std::function<bool(instruction_ref)> predicate);
inline pattern make_basic_pred_matcher(std::function<bool(instruction_ref)> predicate) {
    return where(std::move(predicate));
}
/// `step` gives the instruction that further conditions apply to, if there is a match.
pattern make_basic_fun_matcher(std::function<std::optional<instruction_ref>(matcher_context&, instruction_ref)> step);
/// The same, from a struct whose member `match` is such a function.
template <class Matcher>
pattern make_basic_matcher(Matcher own) {
    return make_basic_fun_matcher([own](matcher_context& found, instruction_ref ins) { return own.match(found, ins); });
}

} // namespace ingot::match

/// Defines a pattern by a predicate: `INGOT_PRED_MATCHER(is_matrix, instruction_ref ins) { return ...; }`.
#define INGOT_PRED_MATCHER(name, ...)                                                                                  \
    inline bool name##_holds(__VA_ARGS__);                                                                             \
    inline constexpr ::ingot::match::named_pattern name{[] { return ::ingot::match::where(name##_holds); }};           \
    inline bool name##_holds(__VA_ARGS__)

/// Defines a pattern by a function of `(matcher_context&, instruction_ref)`, as `make_basic_fun_matcher` takes.
#define INGOT_BASIC_MATCHER(name, ...)                                                                                 \
    inline std::optional<::ingot::instruction_ref> name##_step(__VA_ARGS__);                                           \
    inline constexpr ::ingot::match::named_pattern name{                                                               \
        [] { return ::ingot::match::make_basic_fun_matcher(name##_step); }};                                           \
    inline std::optional<::ingot::instruction_ref> name##_step(__VA_ARGS__)
