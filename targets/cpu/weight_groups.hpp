#pragma once

#include "targets/cpu/loops.hpp"

namespace ingot::cpu {

/// How to walk along K over weights that are decoded from codes, so that little is left to do for each.
struct weight_groups {
    /// Scales and zero points stay the same for this many, so their loads leave the loop over a group.
    std::int64_t length = 1;
    /// One turn of that loop takes this many, so that the place of each code in its byte is a constant.
    int turn = 1;
};

/// For the right operand of the kernel's product. Their length divides `within`.
weight_groups find_groups(const codegen::fused_kernel& source, std::int64_t within);

/// The columns of one matrix in the batch, from `first` on.
struct weight_panel {
    tensor_index batch;
    expr first;
    int width = 1;
};

/// Calls `body` with the first k of each turn, and asks for what follows in memory on the panel's codes and scales.
/// The range starts with a group, and ends with one or with K.
kernel::values loop_turns(codegen::emitter& e, const weight_groups& groups, const weight_panel& panel,
                          const index_range& range, const kernel::values& carried, const loop_body<expr>& body);

} // namespace ingot::cpu
