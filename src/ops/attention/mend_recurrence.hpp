#pragma once

#include <ingot/operation.hpp>

namespace ingot {
class kernel_builder;
}

namespace ingot::op {

/// The `recurrence` of linear attention, token by token, for the heads whose operands are not all finite. Only that
/// order of the sums tells an infinity from a NaN, and keeps both from earlier tokens. It is one kernel, so the host
/// need not learn whether there is such a head.
///
/// It gives the results and the last state, both with zeros for every other head.
struct mend_recurrence {
    static constexpr std::string_view name = "mend_recurrence";

    /// `wanted` is bool [batch, heads], and the rest are as in `recurrence`. The decay and beta follow, if there are
    /// any.
    enum input : std::uint8_t { wanted, queries, keys, values, state, decay };

    bool has_decay = false;
    bool has_beta = false;

    static auto reflect(auto& self) {
        return fields(field("has_decay", self.has_decay), field("has_beta", self.has_beta));
    }
    std::size_t beta() const { return has_decay ? decay + 1 : decay; }

    shape compute_shape(const input_shapes& inputs) const;
    argument evaluate(const shape& output, const input_values& inputs) const;
    void generate(kernel_builder& k) const;
};

} // namespace ingot::op
