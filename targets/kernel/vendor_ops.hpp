#pragma once

#include <ingot/kernel.hpp>

/// MLIR's `nvvm` and `rocdl` dialects.
namespace ingot::kernel {

/// Appends an op of the target's dialect. `attributes` are in MLIR's syntax, without the braces. Several results are
/// the fields of the struct that it returns.
values vendor_op(function& f, const std::string& name, const std::vector<intrinsic_operand>& operands = {},
                 const std::string& attributes = "", const std::vector<value_type>& results = {});

// Only such ops, and assembly, can use the addresses that follow.

/// On NVIDIA, an address in this block's shared memory as one in the cluster's.
buffer in_cluster(const buffer& own);
/// The same place in the shared memory of the block with that rank.
buffer in_peer(const buffer& own, const value& rank);

inline constexpr std::int64_t buffer_resource_bytes = std::int64_t{1} << 31;

/// On AMD, the descriptor through which buffer instructions reach that many bytes from `base` on, which is the same in
/// all lanes.
buffer buffer_resource(const buffer& base, bool is_rdna);

} // namespace ingot::kernel
