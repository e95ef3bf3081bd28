#pragma once

#include <ingot/module.hpp>

/// Ops on inputs that differ in type or dimensions.
namespace ingot {

struct common_options {
    /// Converts the inputs to their common type.
    bool common_type = true;
    /// Broadcasts them against each other by NumPy's rule.
    bool common_lens = true;
};

std::vector<std::size_t> compute_broadcasted_lens(const std::vector<std::size_t>& a, const std::vector<std::size_t>& b);

/// The broadcast dimensions, and the type that C++ gives to arithmetic on these types. Equal types stay, a float of 8
/// or 16 bits wins over an integer, and two different such floats give float32.
shape common_shape(const std::vector<shape>& shapes);

/// The inputs in their `common_shape`.
std::vector<instruction_ref> add_common_args(module& m, std::vector<instruction_ref> inputs,
                                             common_options options = {});
std::vector<instruction_ref> insert_common_args(module& m, instruction_ref before, std::vector<instruction_ref> inputs,
                                                common_options options = {});

/// `op` of the inputs in their `common_shape`. The condition of a `where` stays bool.
instruction_ref add_common_op(module& m, const operation& op, std::vector<instruction_ref> inputs,
                              common_options options = {});
instruction_ref insert_common_op(module& m, instruction_ref before, const operation& op,
                                 std::vector<instruction_ref> inputs, common_options options = {});

/// `op(alpha * a, b) + beta * c` of (a, b, optional c). Each scaled operand keeps its type, and c broadcasts.
instruction_ref add_apply_alpha_beta(module& m, const std::vector<instruction_ref>& inputs, const operation& op,
                                     const literal& alpha = 1.0F, const literal& beta = 0.0F);
instruction_ref insert_apply_alpha_beta(module& m, instruction_ref before, const std::vector<instruction_ref>& inputs,
                                        const operation& op, const literal& alpha = 1.0F, const literal& beta = 0.0F);

} // namespace ingot
