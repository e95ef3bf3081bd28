#pragma once

#include "src/onnx/sizes/overflows.hpp"

#include <ingot/instruction.hpp>

#include <unordered_map>
#include <utility>

namespace ingot::onnx {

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
    /// The elements in row-major order, if each is known to be a whole number. They are for use as sizes: what they
    /// take for granted joins the assumptions.
    std::optional<std::vector<expr>> integers_of(instruction_ref ins);
    /// The same for elements that `data_sizes` has followed.
    std::optional<std::vector<expr>> integers_of(const std::vector<fraction>& elements, element_type type);
    /// Integers whose conversion to the type of `ins` gives its elements in every call, so that they can replace it.
    std::optional<std::vector<expr>> replacement_of(instruction_ref ins);

    /// The condition that a call must meet for the sizes that were given out since the last exchange.
    expr exchange_assumptions(expr next) { return std::exchange(assumptions_, std::move(next)); }
    /// Tells the elements of a submodule's parameter.
    void define(instruction_ref ins, std::vector<fraction> elements) { entries_[ins].elements = std::move(elements); }
    overflows& limits() { return limits_; }

private:
    struct entry {
        std::optional<argument> constant;
        std::optional<std::vector<fraction>> elements;
    };

    const entry& find(instruction_ref ins);
    entry evaluate(instruction_ref ins);

    std::unordered_map<instruction_ref, entry> entries_;
    overflows limits_;
    expr assumptions_ = 1;
};

/// The result of `ins` for inputs with these elements, or nothing if expressions cannot give it exactly.
std::optional<std::vector<fraction>>
evaluate_symbolically(instruction_ref ins, const std::vector<std::vector<fraction>>& inputs, const overflows& limits);

} // namespace ingot::onnx
