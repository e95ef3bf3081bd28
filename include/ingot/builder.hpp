#pragma once

#include <ingot/make_op.hpp>
#include <ingot/module.hpp>

namespace ingot {

/// Adds instructions at one place in a module: for decompositions, rewrites and importers.
class builder {
public:
    /// Appends to `m`. What it adds has `origin`.
    explicit builder(module& m, std::string origin = {}) : module_(&m), origin_(std::move(origin)) {}
    /// Inserts ahead of `before`. What it adds has that instruction's origin.
    builder(module& m, instruction_ref before) : module_(&m), before_(before), origin_(before->origin()) {}

    module& get_module() const { return *module_; }

    instruction_ref add(const operation& op, std::vector<instruction_ref> inputs, std::vector<module_ref> modules = {});
    template <std::same_as<instruction_ref>... Inputs>
    instruction_ref add(const operation& op, Inputs... inputs) {
        return add(op, std::vector<instruction_ref>{inputs...});
    }

    instruction_ref constant(literal values);
    /// A literal with no dimensions.
    instruction_ref scalar(element_type type, double x);
    /// `x` everywhere, in the type and dimensions of `like`.
    instruction_ref scalar_like(instruction_ref like, double x);

    /// Applies the elementwise op `name` after broadcasting the inputs against each other by NumPy's rule.
    instruction_ref elementwise(std::string_view name, std::vector<instruction_ref> inputs);

    // Each of these returns `x` itself when there is nothing to do.
    instruction_ref broadcast(instruction_ref x, const std::vector<expr>& dims);
    instruction_ref reshape(instruction_ref x, const std::vector<expr>& dims);
    instruction_ref transpose(instruction_ref x, const std::vector<std::int64_t>& permutation);
    instruction_ref slice(instruction_ref x, std::int64_t axis, const expr& start, const expr& end);
    instruction_ref convert(instruction_ref x, element_type type);

private:
    module* module_;
    instruction_ref before_ = nullptr;
    std::string origin_;
};

} // namespace ingot
