#pragma once

#include <ingot/builder.hpp>

/// The ops that the host runs. Each gives a tuple, and lists in `defines` the symbols to which it gives values.
///
/// A submodule sees the symbols around it, but of the values only those that it is passed as parameters.
namespace ingot::op {

/// Gives each symbol one element of a tensor of integers or bools, in row-major order. It has no results.
/// A value outside its symbol's range is an error.
struct read_sizes {
    static constexpr std::string_view name = "read_sizes";
    std::vector<expr> defines;

    static auto reflect(auto& self) { return fields(field("defines", self.defines)); }
    shape compute_shape(const input_shapes& inputs) const;
};

/// Names expressions. It has no inputs and no results. A value outside its symbol's range is an error.
struct define_sizes {
    static constexpr std::string_view name = "define_sizes";
    std::vector<expr> defines;
    std::vector<expr> values;

    static auto reflect(auto& self) { return fields(field("defines", self.defines), field("values", self.values)); }
    shape compute_shape(const input_shapes& inputs) const;
};

/// Runs its first submodule if the condition holds, else its second. Both take all inputs but the condition.
struct branch {
    static constexpr std::string_view name = "if";
    /// The condition. If there is none here, it is input 0: one bool.
    std::vector<expr> when;
    /// One for each dimension of the results that differs between the branches, or that they find out themselves.
    std::vector<expr> defines;

    static auto reflect(auto& self) { return fields(field("when", self.when), field("defines", self.defines)); }
    shape compute_shape(const input_shapes& inputs) const;

    /// The result and the axis that each of `defines` stands for.
    static std::vector<std::pair<std::size_t, std::size_t>> open_dims(const module& first, const module& second);
};

/// Runs its submodule up to `trips` times. That takes all inputs, and gives the next values of the first `carried` of
/// them, then any number of items. The results are the last carried values, then each item stacked along a new axis 0.
struct loop {
    static constexpr std::string_view name = "loop";
    expr trips = expr::largest_size;
    std::int64_t carried = 0;
    /// The first carried value is then one bool, and the loop ends as soon as it is false.
    bool conditional = false;
    /// First the number of iterations so far. Then the dimensions of carried parameters that change between
    /// iterations. Last, one for each dimension of the items that only the body knows; it is 0 with no iterations.
    std::vector<expr> defines;

    static auto reflect(auto& self) {
        return fields(field("trips", self.trips), field("carried", self.carried),
                      field("conditional", self.conditional), field("defines", self.defines));
    }
    shape compute_shape(const input_shapes& inputs) const;

    std::size_t carried_count() const { return static_cast<std::size_t>(carried); }
    /// The result and the axis of each dimension of the body's items that cannot be stated outside it.
    std::vector<std::pair<std::size_t, std::size_t>> open_dims(const module& body) const;
    /// True for the dimensions that change between iterations.
    bool varies(const expr& dim) const;
};

/// Runs its submodule, which has none of these ops: a straight stretch of kernels. `split_stages` makes it.
struct stage {
    static constexpr std::string_view name = "stage";
    /// The results' dimensions. They stay as they are when a pass spells the body's differently.
    std::vector<std::vector<expr>> dims;
    /// What the body's ops needed of the sizes before any pass ran, and what to say of each if it fails.
    std::vector<expr> conditions;
    std::vector<std::string> messages;

    static auto reflect(auto& self) {
        return fields(field("dims", self.dims), field("conditions", self.conditions), field("messages", self.messages));
    }
    shape compute_shape(const input_shapes& inputs) const;
};

bool is_control(instruction_ref ins);
bool has_control(const module& m);

/// Appends a copy of `ins`, and of its submodules, that has other inputs.
instruction_ref copy_instruction(instruction_ref ins, std::vector<instruction_ref> inputs, module& to);
/// Appends all that `from` computes, with `inputs` for its parameters, and gives its results.
std::vector<instruction_ref> copy_instructions(const module& from, const std::vector<instruction_ref>& inputs,
                                               module& to);

/// Appends an instruction that has submodules or several results, and gives each result.
std::vector<instruction_ref> add_with_results(module& m, const std::string& origin, const operation& op,
                                              std::vector<instruction_ref> inputs,
                                              std::vector<module_ref> modules = {});

std::vector<instruction_ref> add_with_results(builder& b, const operation& op, std::vector<instruction_ref> inputs,
                                              std::vector<module_ref> modules = {});

/// A symbol that nothing else in this process has.
expr fresh_size();
/// Reads a small tensor of integers on the host, and gives a fresh symbol for each element.
std::vector<expr> read_fresh_sizes(builder& b, instruction_ref tensor, interval range = {0, expr::largest_size});

/// Builds a submodule, and collects the values from around it that it uses.
class body_builder : public builder {
public:
    body_builder(module& outer, std::string name, std::string origin);

    /// A value of the outer module, as the body sees it. Constants and their views are copied in, so that passes see
    /// them. All else becomes a parameter.
    instruction_ref capture(instruction_ref outer_value);
    /// A new parameter, for which `outer_value` is passed.
    instruction_ref pass(instruction_ref outer_value, const shape& s);
    /// The outer value that a parameter captures; null if it was made by `pass`.
    instruction_ref captured_as(instruction_ref parameter) const;
    /// What the parameters are passed, in order.
    const std::vector<instruction_ref>& arguments() const { return arguments_; }

    module& outer() const { return *outer_; }
    const std::string& origin() const { return origin_; }

private:
    module* outer_;
    std::string origin_;
    std::vector<instruction_ref> arguments_;
    std::unordered_map<instruction_ref, instruction_ref> captured_;
};

/// Gives a symbol that nothing else in the program has.
using size_namer = std::function<expr()>;

/// Appends an `if` of two bodies that return `results`, and gives its results.
std::vector<instruction_ref> add_branch(const expr& condition, body_builder& first,
                                        const std::vector<instruction_ref>& first_results, body_builder& second,
                                        const std::vector<instruction_ref>& second_results, const size_namer& new_size);

/// Builds a loop where `outer` adds its instructions. All that is carried comes before anything is captured.
class loop_builder : public body_builder {
public:
    /// `index` is a new symbol.
    loop_builder(builder& outer, expr index, expr trips, std::string origin = {});

    const expr& index() const { return loop_.defines.front(); }
    /// Carries the bool that ends the loop once it is false. It comes first.
    instruction_ref carry_condition(instruction_ref initial);
    instruction_ref carry(instruction_ref initial) { return carry(initial, initial->dims()); }
    /// Each of `dims` that is not the initial value's is a new symbol, and may change between iterations.
    instruction_ref carry(instruction_ref initial, const std::vector<expr>& dims);
    /// This iteration's slice of an outer value, without `axis`.
    instruction_ref item(instruction_ref outer_value, std::int64_t axis = 0, bool reverse = false);

    /// Gives the last carried values, then the stacked items. `new_size` is needed if only the body knows their sizes.
    std::vector<instruction_ref> finish(std::vector<instruction_ref> next, const std::vector<instruction_ref>& items,
                                        const size_namer& new_size = {});

private:
    builder around_;
    loop loop_;
};

} // namespace ingot::op
