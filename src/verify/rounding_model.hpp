#pragma once

#include <ingot/program.hpp>

namespace ingot::verification {

/// The gap between neighbouring values of a float type near `x`.
double ulp(element_type type, double x);

/// Shows how far legal differences in rounding can move each element of a program's outputs.
///
/// It evaluates the decomposed program in double, and moves the result of each op that rounds by a random amount a
/// little larger than that op's legal error. Cancellation, the length of reductions and near-ties then show in the
/// outputs by themselves, for each element apart, with no rule for how any op passes an error on.
class rounding_model {
public:
    /// With a `precision` narrower than float32, the float32 ops may round to it.
    rounding_model(const program& p, element_type precision);

    /// False if no op that rounds leads to this output, which then has to be exact.
    bool is_inexact(std::size_t output) const { return inexact_outputs_.at(output); }

    /// The outputs under the errors of that number. Sample 0 has none, and must come first. All take the same inputs.
    std::vector<argument> sample(const parameter_map& inputs, std::uint64_t number);
    /// The arithmetic operations of the latest sample.
    std::uint64_t work() const;

    struct state;

private:
    std::shared_ptr<state> state_;
    std::vector<bool> inexact_outputs_;
    std::optional<executable> perturbed_;
};

} // namespace ingot::verification
