#pragma once

#include "targets/codegen/emitter.hpp"

/// Loops whose counters are indices with their true extents, so that the positions built from them simplify.
namespace ingot::cpu {

/// From `begin` up to, not including, `end`.
struct index_range {
    expr begin;
    expr end;
};

/// One vector's worth of a line of elements.
struct vector_step {
    /// Which vector of the line it is.
    expr number;
    /// The element in each lane, and whether the line has it.
    expr element;
    expr valid = 1;
};

/// Elements that are walked `lanes` at a time.
struct vector_line {
    expr length;
    int lanes = 1;

    expr steps() const { return ceil_div(length, lanes); }
    index_range all() const { return {0, steps()}; }
};

template <class Counter>
using loop_body = std::function<kernel::values(const Counter& i, const kernel::values& carried)>;

/// Evaluates `value`, which is below `extent`, here, and gives an index that stands for it.
expr hold(codegen::emitter& e, const expr& value, const expr& extent);
/// Emits `body` under a condition, which costs nothing if it is proved or refuted.
void when(codegen::emitter& e, const expr& condition, const std::function<void()>& body);

/// The range lies between 0 and `extent`.
kernel::values loop(codegen::emitter& e, const index_range& range, const expr& extent, const kernel::values& carried,
                    const loop_body<expr>& body);
void loop(codegen::emitter& e, const index_range& range, const expr& extent,
          const std::function<void(const expr& i)>& body);

/// One loop for each dimension.
kernel::values loop_nest(codegen::emitter& e, const std::vector<expr>& dims, const kernel::values& carried,
                         const loop_body<tensor_index>& body);

/// A loop over whole vectors, then the masked tail if the steps include it. So `body` is emitted up to twice.
kernel::values loop_steps(codegen::emitter& e, const vector_line& line, const index_range& steps,
                          const kernel::values& carried, const loop_body<vector_step>& body);
void loop_steps(codegen::emitter& e, const vector_line& line, const index_range& steps,
                const std::function<void(const vector_step&)>& body);

/// Shares the positions under `dims`, each of which has this cost, out among blocks, and gives the number of blocks.
/// The blocks of one call are walked together, as runs along the last dimension: `outer` indexes the others.
expr share_out(codegen::emitter& e, const std::vector<expr>& dims, const expr& cost,
               const std::function<void(const tensor_index& outer, const index_range& run)>& body);

} // namespace ingot::cpu
