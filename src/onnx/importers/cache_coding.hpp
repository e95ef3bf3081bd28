#pragma once

#include "src/onnx/term.hpp"

namespace ingot::onnx {

/// How one of ONNX Runtime's attention ops stores keys or values: as they are, or as codes with a scale and no zero
/// point. All tensors are [batch, heads, tokens, size].
class cache_coding {
public:
    /// `attribute` tells the kind of the scale, which is input `scale`. `stored` is the cache's type, in which uint8
    /// stands for two codes of 4 bits.
    cache_coding(node& n, std::string_view attribute, std::size_t scale, instruction_ref rows, element_type stored);

    instruction_ref encoded(instruction_ref rows) const;
    instruction_ref decoded(instruction_ref cache) const;

private:
    node* node_;
    element_type given_;
    element_type stored_;
    std::optional<term> scale_;
};

} // namespace ingot::onnx
