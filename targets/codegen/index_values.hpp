#pragma once

#include "src/base/expr_node.hpp"
#include <ingot/kernel.hpp>

#include <unordered_map>

namespace ingot::codegen {

/// What the host passes for one parameter of a generated function.
struct kernel_parameter {
    enum class kind : std::uint8_t { input, output, size, fault_word, first_fault };
    kind what = kind::input;
    /// Which input or output.
    std::size_t index = 0;
    expr size;
};

/// How an expression changes from lane to lane.
struct lane_pattern {
    /// 1 if it is the same in all lanes.
    int lanes = 1;
    /// True if lane `i` has `first + i`.
    bool consecutive = false;
    /// The value in lane 0, if it is the same in all lanes or consecutive.
    expr first;
};

/// Turns integer expressions into a kernel's values.
///
/// A generator binds its counters to indices, and builds positions from those as expressions, so that they simplify
/// by their ranges. Whatever depends only on the call's sizes is evaluated on the host, and passed as a parameter.
class index_values {
public:
    index_values(kernel::function& f, element_type type, std::vector<kernel_parameter>& parameters);

    /// int32 or int64.
    element_type type() const { return type_; }

    /// A new index that stands for the integer `x`, scalar or vector. The caller promises `0 <= x < extent` wherever
    /// a position that uses it is valid.
    expr bind(const kernel::value& x, const expr& extent);
    /// The same for an expression, which then stays out of all that is built from the index. Binding it again, while it
    /// is visible, gives the same index.
    expr bind(const expr& e, const expr& extent);
    /// The number of each of `count` lanes, or 0 if there is one. A position has at most one such index.
    static expr lane(int count);

    /// In `type()`; a vector if it differs between lanes.
    kernel::value evaluate(const expr& e);
    /// The same for a condition, as a bool.
    kernel::value test(const expr& condition);

    /// An expression with no index in it, as an int64.
    kernel::value size(const expr& e);
    /// Tells what a symbol stands for that `size` was given before that was known.
    void resolve(const expr& symbol, const expr& meaning);

    /// As an int32.
    kernel::value word(const expr& e) { return cast(evaluate(e), int32_type); }
    /// `test`, or undefined if the condition always holds.
    kernel::value mask(const expr& condition) { return proved(condition) ? kernel::value{} : test(condition); }

    lane_pattern pattern_of(const expr& e) const;

    /// `for (i = 0; i < extent; ++i) body(i)`, with `i` bound. An extent of 1 needs no loop.
    void loop(const expr& extent, const std::function<void(const expr& i)>& body);
    kernel::values loop(const expr& extent, const kernel::values& carried,
                        const std::function<kernel::values(const expr& i, const kernel::values& carried)>& body);

private:
    struct binding {
        kernel::value x;
        /// Later bindings belong to inner loops.
        std::size_t depth = 0;
    };

    kernel::value emit(const expr& e);
    kernel::value emit_atom(const atom_ref& atom);
    kernel::value emit_division(const expr_atom& atom);
    kernel::value emit_term(const expr_term& term);
    kernel::value test_all(std::vector<atom_ref> conditions);
    const binding& binding_of(const std::string& name) const;
    std::size_t depth_of(const expr& e) const;

    kernel::function* code_;
    element_type type_;
    std::vector<kernel_parameter>* parameters_;
    std::unordered_map<std::string, binding> bound_;
    /// For an expression, the extents with which it was bound, and the indices.
    std::unordered_multimap<expr, std::pair<expr, expr>> stand_ins_;
    std::unordered_map<expr, kernel::value> sizes_;
    std::unordered_map<expr, kernel::value> known_;
    std::unordered_map<expr, kernel::value> tested_;
};

} // namespace ingot::codegen
