#pragma once

#include <ingot/module.hpp>

/// Estimates of work, as `perf` reports them for each kernel. They hold for no chip in particular. Control flow is an
/// error, since its work depends on the data.
namespace ingot {

struct cost {
    /// Two for each term of a product, and one for each element of a floating-point primitive or reduction. An op
    /// that has only a kernel of its own counts as none.
    expr flops;
    /// Read from memory, and written to it.
    expr bytes;
};

/// As a kernel by itself. A view costs nothing, since its readers do the work.
cost estimate_cost(instruction_ref ins);
/// The sum over its instructions.
cost estimate_cost(const module& m);
/// As one kernel, which reads only the parameters, and writes only the outputs.
cost estimate_fused_cost(const module& body);

} // namespace ingot
