#pragma once

#include "src/onnx/any_value.hpp"
#include "src/onnx/context.hpp"
#include "src/onnx/model.hpp"
#include "src/onnx/sizes/known_values.hpp"
#include "src/ops/term.hpp"

#include <set>

namespace ingot::onnx {

class scope;

using integer_list = std::vector<std::int64_t>;
using op::sizes_as_tensor;
using op::term;

struct outputs;

/// One node as its importer sees it, and the builder that adds its instructions.
///
/// It notes which inputs and attributes the importer reads. One that is never read is not implemented, and is refused.
class node : public builder {
public:
    /// An input that is left out has no value.
    node(scope& around, const graph_node& source, std::vector<std::optional<any_value>> inputs);

    scope& get_scope() const { return *scope_; }
    const graph_node& source() const { return *source_; }
    std::int64_t opset() const { return opset_; }
    std::size_t output_count() const { return source_->outputs.size(); }

    std::size_t input_count() const { return inputs_.size(); }
    bool has_input(std::size_t i) const { return i < inputs_.size() && inputs_[i].has_value(); }
    /// Input `i`, which must be a tensor.
    instruction_ref input(std::size_t i);
    /// Input `i`, which may also be a sequence or an optional.
    const any_value& any_input(std::size_t i);
    /// All of them, of which there must be at least one.
    std::vector<instruction_ref> inputs();
    /// Input `i`, which must have `rank` dimensions.
    instruction_ref input_of_rank(std::size_t i, std::size_t rank);

    /// The elements of an input, as expressions. What does not follow from constants and shapes becomes symbols, which
    /// get their values when the program runs. Those may be negative, and stop at `expr::largest_size`.
    std::vector<expr> sizes(std::size_t i);
    /// The same for what becomes dimensions: a call in which one from data is negative is refused.
    std::vector<expr> lengths(std::size_t i) { return read_lengths(list_input(i)); }
    /// The same for a small tensor that the importer has computed.
    std::vector<expr> read_lengths(instruction_ref tensor);
    /// The elements of such a tensor with no limit, for further arithmetic. Pass the result to `named_length`.
    std::vector<expr> exact_values(instruction_ref tensor);
    /// One plain symbol for an expression that has sizes from data. Any other stays as it is.
    expr named_length(const expr& length);
    /// `x`, with such a symbol for each of its dimensions.
    instruction_ref with_named_lengths(instruction_ref x);
    bool is_from_data(const expr& size) const;
    /// A symbol that nothing else has, for a loop or a branch to define.
    expr new_size(const std::string& hint = "size");
    /// `x`, in a call whose sizes meet the condition. Any other call is refused.
    instruction_ref checked(instruction_ref x, const expr& condition, const std::string& message);

    /// The elements of an input of axes. If they come from graph inputs, the model is compiled at the call.
    integer_list integers(std::size_t i);
    /// The one element of an input, as `sizes`, `lengths` and `reals` give it.
    expr size(std::size_t i) { return only(i, sizes(i)); }
    expr length(std::size_t i) { return only(i, lengths(i)); }
    double real(std::size_t i);
    /// The elements of a constant input.
    std::vector<double> reals(std::size_t i);
    bool is_constant(std::size_t i) { return known_->constant_of(input(i)).has_value(); }
    /// True for whole numbers that follow from constants and shapes.
    bool is_known(std::size_t i) { return known_->integers_of(input(i)).has_value(); }

    /// The attribute, if the node has it. `T` is one of the types of `attribute_value`.
    template <class T>
    std::optional<T> find(std::string_view name) {
        const attribute_value* found = read(name);
        if (found == nullptr)
            return std::nullopt;
        if (!std::holds_alternative<T>(*found))
            refuse("the attribute '", name, "' has the wrong type");
        return std::get<T>(*found);
    }
    template <class T>
    T required(std::string_view name) {
        std::optional<T> found = find<T>(name);
        if (!found)
            refuse("the attribute '", name, "' is missing");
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
            any_input(i);
    }

    /// A list that was an attribute until opset `moved`, and is input `i` from then on. Empty if it is left out.
    integer_list moved_list(std::string_view name, std::size_t i, std::int64_t moved);

    /// Runs another op's importer with this node's attributes, and with these inputs, which may be null.
    outputs import_as(std::string_view op, const std::vector<instruction_ref>& inputs, std::int64_t opset);

    void refuse_unread() const;

private:
    const attribute_value* read(std::string_view name);

    /// Input `i`, whose number of elements decides a rank.
    instruction_ref list_input(std::size_t i);
    expr only(std::size_t i, const std::vector<expr>& values) const;

    scope* scope_;
    const graph_node* source_;
    std::vector<std::optional<any_value>> inputs_;
    std::int64_t opset_;
    known_values* known_;
    std::vector<bool> inputs_read_;
    std::set<std::string_view> attributes_read_;
};

/// A node's outputs in order. Some may be null or missing, and the node is then refused if they are used.
struct outputs {
    std::vector<instruction_ref> values;
    /// Those that are sequences or optionals, or have cases, by their positions.
    std::map<std::size_t, any_value> containers;

    outputs(instruction_ref only) : values{only} {}
    outputs(const term& only) : values{only.get()} {}
    outputs(std::vector<instruction_ref> all) : values(std::move(all)) {}
    outputs(const any_value& only) : outputs(std::vector{only}) {}
    outputs(const std::vector<any_value>& all);

    any_value at(std::size_t i) const {
        return containers.contains(i) ? containers.at(i) : any_value::tensor(values.at(i));
    }
};

using importer = std::function<outputs(node&)>;
using importer_map = std::map<std::string, importer, std::less<>>;

/// By the ONNX op's name.
const importer_map& importers();

/// A file of importers holds one of these: `const importer_registration registered{{"Conv", import_conv}, ...};`
struct importer_registration {
    importer_registration(std::initializer_list<importer_map::value_type> added) noexcept;
};

} // namespace ingot::onnx
