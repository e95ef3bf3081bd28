#pragma once

#include "targets/codegen/emitter.hpp"

/// A placed `pad` has elements that no position of the domain computes. The same launch fills these *holes*, apart
/// from the generator's own code.
namespace ingot::codegen {

/// A box of holes. Those of one kernel don't overlap.
struct hole_box {
    /// One of the kernel's `paddings`.
    const kernel_domain* padding = nullptr;
    tensor_index origin;
    std::vector<expr> dims;

    /// Writes what the outputs have for the hole `at`, which counts from the box's origin.
    void store(emitter& body, position at) const;
};

std::vector<hole_box> holes_of(const fused_kernel& source);

/// Emits a generator's code so that it runs only if `block` is below its own number of blocks, and gives that number.
/// The launch may then have more blocks, even when the domain is empty.
expr generate_for_own_blocks(emitter& body, const kernel::value& block, const std::function<expr(emitter&)>& generate);

} // namespace ingot::codegen
