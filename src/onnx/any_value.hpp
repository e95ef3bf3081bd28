#pragma once

#include "src/onnx/model.hpp"

#include <ingot/builder.hpp>

/// Sequences and optionals exist only during the import. The program gets tensors, as src/base/containers.hpp says.
namespace ingot::onnx {

/// What all tensors of a sequence have in common.
struct item_type {
    element_type type = float_type;
    /// True while the sequence is known to be empty. It then fits whatever comes.
    bool is_open = true;
    /// Nothing if the ranks differ or are unknown; and for each axis, nothing if its sizes do.
    std::optional<std::vector<std::optional<expr>>> dims;
    /// False if only the file says so, and a call may prove it wrong.
    bool is_proved = true;

    static item_type of(const shape& s);
    static item_type declared_by(const graph_input& sequence);
    item_type merged_with(const item_type& other) const;
    /// The dimensions, if all tensors provably have the same.
    std::optional<std::vector<expr>> uniform_dims() const;

    friend bool operator==(const item_type&, const item_type&) = default;
};

/// The kind of a value, which decides the tensors that stand for it in a branch, a loop or the program's interface.
struct value_form {
    bool optional = false;
    /// Set for a sequence.
    std::optional<item_type> items;

    /// A form that both can take. An error if one is a sequence and the other is not.
    value_form merged_with(const value_form& other) const;
    friend bool operator==(const value_form&, const value_form&) = default;
};

/// A tensor, or a sequence of them; either may be optional.
struct any_value {
    /// A tensor: itself. A sequence that `is_listed`: its tensors. Any other: its elements, and its table of
    /// dimensions.
    std::vector<instruction_ref> parts;
    std::optional<item_type> items;
    bool is_listed = false;
    /// For an optional, one bool. Where that is false, the parts mean nothing.
    instruction_ref present = nullptr;
    /// A tensor whose rank only a call can tell has a part for each case, from the lowest rank up, and here the
    /// condition of each. Exactly one holds, and the other parts mean nothing.
    std::vector<expr> when;

    static any_value tensor(instruction_ref x) { return {{x}}; }
    /// An error unless all have that type.
    static any_value list(element_type type, std::vector<instruction_ref> tensors);
    static any_value packed(instruction_ref elements, instruction_ref table, item_type items) {
        return {{elements, table}, std::move(items)};
    }

    bool is_container() const { return items || present != nullptr; }
    bool has_cases() const { return !when.empty(); }
    bool is_tensor() const { return !is_container() && !has_cases(); }
    value_form form() const { return {present != nullptr, items}; }
    /// The same sequence as elements and a table.
    any_value packed_by(builder& b) const;
    /// Of a sequence.
    expr length() const { return is_listed ? expr{parts.size()} : parts[1]->dims()[0]; }
};

/// The row of a table of dimensions for a tensor of these.
std::vector<expr> table_row(std::vector<expr> dims);

/// Appends the tensors that stand for `value` in that form.
void flatten(builder& b, const any_value& value, const value_form& form, std::vector<instruction_ref>& tensors);
/// The inverse, which takes the tensors off the front of `tensors`.
any_value unflatten(const value_form& form, std::span<const instruction_ref>& tensors);
/// The names of those tensors, for an input or an output of the program.
std::vector<std::string> flat_names(const std::string& name, const value_form& form);

} // namespace ingot::onnx
