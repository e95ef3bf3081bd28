#pragma once

#include <ingot/operation.hpp>

namespace ingot::op {

/// A transpose that is not folded into its readers: its result lies in memory, in row-major order.
struct stored_transpose {
    static constexpr std::string_view name = "stored_transpose";
    std::vector<std::int64_t> permutation;

    static auto reflect(auto& self) { return fields(field("permutation", self.permutation)); }
    shape compute_shape(const input_shapes& inputs) const;
    argument evaluate(const shape& output, const input_values& inputs) const;
    index_map source_of(const index_query& query) const;
};

/// The same in a block's shared memory, a tile at a time. So a product's kernel may compute its input, if that is
/// cheap.
struct staged_transpose : stored_transpose {
    static constexpr std::string_view name = "staged_transpose";
};

} // namespace ingot::op
