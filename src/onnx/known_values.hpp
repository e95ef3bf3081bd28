#pragma once

#include <ingot/instruction.hpp>

#include <unordered_map>

namespace ingot::onnx {

/// An element that is known in terms of the sizes. Only a float has a denominator other than 1; it is positive.
struct fraction {
    expr numerator;
    std::int64_t denominator = 1;
};

/// Evaluates the small tensors that depend on nothing but constants and sizes: ONNX's shape arithmetic.
///
/// It works on Ingot's ops, so an importer needs no second version for sizes. Each answer is kept, and asking about
/// every node's outputs in order therefore keeps the recursion as shallow as one node's instructions.
class known_values {
public:
    /// No shape has more numbers than this, and larger tensors are left to constant folding.
    static constexpr std::int64_t most_elements = 256;

    /// The values, if they depend on no symbol.
    const std::optional<argument>& constant_of(instruction_ref ins) { return find(ins).constant; }
    const std::optional<std::vector<fraction>>& fractions_of(instruction_ref ins) { return find(ins).elements; }
    /// The elements in row-major order, if each is known to be a whole number.
    std::optional<std::vector<expr>> integers_of(instruction_ref ins);

private:
    struct entry {
        std::optional<argument> constant;
        std::optional<std::vector<fraction>> elements;
    };

    const entry& find(instruction_ref ins);
    entry evaluate(instruction_ref ins);

    std::unordered_map<instruction_ref, entry> entries_;
};

/// The result of `ins` for inputs with these elements, or nothing if expressions cannot give it exactly.
std::optional<std::vector<fraction>> evaluate_symbolically(instruction_ref ins,
                                                           const std::vector<std::vector<fraction>>& inputs);

} // namespace ingot::onnx
