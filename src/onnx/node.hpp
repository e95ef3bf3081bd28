#pragma once

#include "src/onnx/known_values.hpp"
#include "src/onnx/model.hpp"
#include "src/ops/building.hpp"

#include <set>

namespace ingot::onnx {

using integer_list = std::vector<std::int64_t>;

struct outputs;

/// One node as its importer sees it, and the builder that adds its instructions.
///
/// It notes which inputs and attributes the importer reads. One that is never read is not implemented, and is refused.
class node : public builder {
public:
    /// An input that is left out is null.
    node(module& m, const graph_node& source, std::vector<instruction_ref> inputs, std::int64_t opset,
         known_values& known);

    std::int64_t opset() const { return opset_; }
    std::size_t output_count() const { return source_->outputs.size(); }

    std::size_t input_count() const { return inputs_.size(); }
    bool has_input(std::size_t i) const { return i < inputs_.size() && inputs_[i] != nullptr; }
    instruction_ref input(std::size_t i);
    /// All of them, of which there must be at least one.
    std::vector<instruction_ref> inputs();
    /// Input `i`, which must have `rank` dimensions.
    instruction_ref input_of_rank(std::size_t i, std::size_t rank);

    /// The elements of an input that is computed from constants and shapes alone.
    std::vector<expr> sizes(std::size_t i);
    /// The elements of an input that depends on no size either.
    integer_list integers(std::size_t i);
    /// The one element of such an input, as an expression and as a real.
    expr size(std::size_t i);
    double real(std::size_t i);
    /// The elements of a constant input.
    std::vector<double> reals(std::size_t i);
    bool is_constant(std::size_t i) { return known_->constant_of(input(i)).has_value(); }

    /// The attribute, if the node has it. `T` is one of the types of `attribute_value`.
    template <class T>
    std::optional<T> find(std::string_view name) {
        const attribute_value* found = read(name);
        if (found == nullptr)
            return std::nullopt;
        if (!std::holds_alternative<T>(*found))
            fail("the attribute '", name, "' has the wrong type");
        return std::get<T>(*found);
    }
    template <class T>
    T required(std::string_view name) {
        std::optional<T> found = find<T>(name);
        if (!found)
            fail("the attribute '", name, "' is missing");
        return *found;
    }
    std::int64_t integer_or(std::string_view name, std::int64_t usual) {
        return find<std::int64_t>(name).value_or(usual);
    }
    double real_or(std::string_view name, double usual) { return find<double>(name).value_or(usual); }
    bool flag(std::string_view name, bool usual = false) { return integer_or(name, usual ? 1 : 0) != 0; }
    /// A string attribute that must be one of `allowed`. The first is the default.
    std::string choice(std::string_view name, std::initializer_list<std::string_view> allowed);
    /// Accepts an attribute that cannot change the result.
    void ignore(std::string_view name) { read(name); }

    /// Accepts input `i`, if the node has it, where it cannot change the result.
    void ignore_input(std::size_t i) {
        if (has_input(i))
            input(i);
    }

    /// A list that was an attribute until opset `moved`, and is input `i` from then on. Empty if it is left out.
    integer_list moved_list(std::string_view name, std::size_t i, std::int64_t moved);

    /// Runs another op's importer with this node's attributes, and with these inputs, which may be null.
    outputs import_as(std::string_view op, std::vector<instruction_ref> inputs, std::int64_t opset);

    void refuse_unread() const;

private:
    const attribute_value* read(std::string_view name);

    const graph_node* source_;
    std::vector<instruction_ref> inputs_;
    std::int64_t opset_;
    known_values* known_;
    std::vector<bool> inputs_read_;
    std::set<std::string_view> attributes_read_;
};

/// A node's outputs in order. Some may be null or missing, and the node is then refused if they are used.
struct outputs {
    std::vector<instruction_ref> values;

    outputs(instruction_ref only) : values{only} {}
    outputs(std::vector<instruction_ref> all) : values(std::move(all)) {}
};

using importer = std::function<outputs(node&)>;
using importer_map = std::map<std::string, importer, std::less<>>;

/// By the ONNX op's name.
const importer_map& importers();

/// A file of importers holds one of these: `const importer_registration registered{{"Conv", import_conv}, ...};`
struct importer_registration {
    importer_registration(std::initializer_list<importer_map::value_type> added) noexcept;
};

/// An instruction that gives `values` in the shape `s`: a literal, unless they have symbols.
instruction_ref sizes_as_tensor(builder& b, const shape& s, const std::vector<expr>& values);

} // namespace ingot::onnx
