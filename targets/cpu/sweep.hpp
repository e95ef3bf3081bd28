#pragma once

#include "targets/cpu/cost.hpp"
#include "targets/cpu/loops.hpp"

namespace ingot::cpu {

/// A way to walk dimensions: a loop for each outer one, and vectors along the inner ones, which are taken as one line.
struct sweep {
    std::vector<expr> outer;
    std::vector<expr> inner;
    int lanes = 1;
    /// Of one step, in vector instructions.
    std::int64_t step_cost = 1;
    /// True if some access takes the elements of a line one by one.
    bool gathers = false;

    vector_line line() const { return {product(inner), lanes}; }
    expr steps() const { return product(outer) * line().steps(); }
    /// The index under `outer` and `inner` together.
    tensor_index index(tensor_index outer_index, const expr& element) const;
};

/// What a body touches at an index under the swept dimensions.
using accesses_at = std::function<accesses(const tensor_index&)>;

/// The lanes of 32 bits in one of the machine's vectors.
int native_lanes(const kernel::machine& machine);

/// One element at a time.
sweep scalar_sweep(const std::vector<expr>& dims, std::int64_t step_cost);

/// What `cheapest_sweep` weighs.
struct sweep_choices {
    int native_lanes = 1;
    int most_lanes = 1;
    /// The arithmetic for one native vector.
    std::int64_t body_cost = 1;
    accesses_at touched;
    /// How often a step does its body, as for each place of a window.
    std::int64_t repeats = 1;
    /// The body tests its position, which takes divisions in each lane of a line that joins dimensions.
    bool has_seams = false;
};
/// Of a step of one register that needs no gather, shuffle or division.
std::int64_t plain_step_cost(const sweep_choices& choices);
/// In vector instructions.
double cost_of_element(const sweep& walk, std::int64_t repeats = 1);
/// Chooses how many dimensions the line joins and how many lanes it has, to fill the lanes but avoid gathers.
sweep cheapest_sweep(const std::vector<expr>& dims, const sweep_choices& choices);

/// Gives a long line with no gathers two registers in a step, if they are narrow. A function's chain of dependent
/// instructions is too long for the processor to overlap the steps by itself.
sweep with_two_registers(sweep walk, const sweep_choices& choices);

/// Emits the whole kernel's loops over a sweep, each step of which has this cost, and gives the number of blocks.
expr share_out(codegen::emitter& e, const sweep& walk, const expr& step_cost,
               const std::function<void(const codegen::position&)>& body);

} // namespace ingot::cpu
