#pragma once

#include "src/ops/term.hpp"

namespace ingot::op {

/// Pads one dimension with its own elements: those at its ends, or with `reflects` their neighbours in mirrored order.
struct extend {
    static constexpr std::string_view name = "extend";
    std::int64_t axis = 0;
    expr before = 0;
    expr after = 0;
    bool reflects = false;

    static auto reflect(auto& self) {
        return fields(field("axis", self.axis), field("before", self.before), field("after", self.after),
                      field("reflects", self.reflects));
    }
    /// Whether a dimension of this length has the elements.
    expr fits(const expr& length) const;
    shape compute_shape(const input_shapes& inputs) const;
    argument evaluate(const shape& output, const input_values& inputs) const;
    index_map source_of(const index_query& query) const;
};

/// `x` padded so along `axis` by `rule`, if an `extend` is sure to do that; it then needs no lookups.
std::optional<term> try_extend(const term& x, std::size_t axis, const expr& before, const expr& after, boundary rule);

} // namespace ingot::op
