#pragma once

#include "passes/analysis/graph_facts.hpp"

namespace ingot {

/// Where a tensor lies in its buffer, which holds either that tensor alone or a concat of which it is a part.
struct storage {
    /// The buffer's dimensions, and their order from outermost to innermost in memory.
    std::vector<expr> dims;
    std::vector<std::int64_t> layout;
    /// The buffer's index of the tensor's first element.
    tensor_index origin;

    expr offset_of(tensor_index index) const;
    /// The same with every symbol replaced.
    storage transform(const std::function<expr(const expr&)>& replacement) const;
};

/// The buffers of a fused module. A `concat` that is left between the kernels has no kernel: its parts lie inside it.
class buffer_map {
public:
    explicit buffer_map(const module& m);

    /// The value whose buffer holds `value`: the outermost concat around it, else itself.
    instruction_ref owner_of(instruction_ref value) const;
    /// Layouts must have been chosen.
    storage storage_of(instruction_ref value) const;

private:
    struct part {
        instruction_ref owner = nullptr;
        tensor_index origin;
    };

    part part_of(instruction_ref value) const;

    std::unordered_map<instruction_ref, part> parts_;
};

/// True for an op that brings its kernel; see <ingot/own_kernel.hpp>.
bool is_own_kernel(instruction_ref ins);
/// True for such an op, and for a fused instruction.
bool is_kernel(instruction_ref ins);
/// True for a tensor that a kernel writes.
bool is_kernel_result(instruction_ref value);
instruction_ref kernel_of(instruction_ref result);
/// The values that a kernel gives, in order.
std::vector<instruction_ref> results_of(instruction_ref kernel);
bool is_returned(instruction_ref value);

/// The layout of each buffer that has one, by its owner.
using layout_map = std::unordered_map<instruction_ref, std::vector<std::int64_t>>;
/// Those that are not the compiler's to choose: outputs, and what a user's own kernels read, are row-major.
layout_map required_layouts(const module& m);

} // namespace ingot
