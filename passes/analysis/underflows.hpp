#pragma once

#include <ingot/module.hpp>

#include <unordered_map>

namespace ingot {

/// Finds the values of a module that are too small for a narrow float type, from the constants that they come from.
///
/// A value that is small as a whole is never rounded. A few small channels are common in trained models, as the dead
/// filters of a convolution, and vanish in the next sum. Those count only where something could show them.
class underflows {
public:
    underflows(const module& m, element_type narrow);

    /// True if rounding the value would lose what matters of it.
    bool loses(instruction_ref value) const;
    /// The same for the operands and the result of a product. `is_ordinary` tells an operand that is known to be of
    /// ordinary size throughout, so that a small row of the weights adds next to nothing.
    bool loses_in_product(instruction_ref product, const std::function<bool(instruction_ref)>& is_ordinary) const;

    /// Exact for a literal, and an estimate for all else. A value of which nothing is known is taken to be about 1.
    struct magnitude {
        bool constant = false;
        double largest = 1;
        /// For each axis, the least of its slices' largest magnitudes. A slice of zeros does not count.
        std::vector<double> faintest;
    };

    const magnitude& magnitude_of(instruction_ref value) const { return magnitudes_.at(value); }

private:
    /// What later ops make of a value.
    struct exposure {
        /// The largest constant factor that it will be multiplied by.
        double gain = 1;
        /// A channel of it reaches an output or a large factor before it is added to others.
        bool by_channel = false;
    };

    magnitude estimate(instruction_ref ins) const;
    magnitude estimate_product(instruction_ref ins) const;
    exposure exposure_through(instruction_ref user, instruction_ref value) const;
    bool is_faint(double x) const { return x > 0 && x < least_normal_; }

    double least_normal_;
    std::unordered_map<instruction_ref, magnitude> magnitudes_;
    std::unordered_map<instruction_ref, exposure> exposures_;
};

} // namespace ingot
