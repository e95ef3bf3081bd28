#pragma once

#include <ingot/builder.hpp>

/// The ops that add rows to a cache. All but the first are made by passes, for outputs that are tied to inputs.
namespace ingot::op {

/// (cache, rows, starts): the cache, with `rows` written along `axis`. For position b of axis 0 they go from row
/// `starts[b]` on, and must fit.
struct write_rows {
    static constexpr std::string_view name = "write_rows";
    std::int64_t axis = 1;

    static auto reflect(auto& self) { return fields(field("axis", self.axis)); }
    shape compute_shape(const input_shapes& inputs) const;
    argument evaluate(const shape& output, const input_values& inputs) const;
    instruction_ref decompose(builder& b, const std::vector<instruction_ref>& inputs) const;
};

/// `write_rows` in the cache's own buffer. It has no kernel: `stored_rows` writes there.
///
/// The cache first gets `grown` rows of zeros. If that may be more than 0, the buffer's length along `axis` is the
/// symbol `capacity`, and a fourth input is those zeros, for a kernel to store.
struct update_rows {
    static constexpr std::string_view name = "update_rows";
    std::int64_t axis = 1;
    expr grown;
    std::string capacity;

    static auto reflect(auto& self) {
        return fields(field("axis", self.axis), field("grown", self.grown), field("capacity", self.capacity));
    }
    shape compute_shape(const input_shapes& inputs) const;
    argument evaluate(const shape& output, const input_values& inputs) const;
};

/// A concat in the buffer of its first input, whose length along `axis` is the symbol `capacity`. It has no kernel.
struct append_rows {
    static constexpr std::string_view name = "append_rows";
    std::int64_t axis = 0;
    std::string capacity;

    static auto reflect(auto& self) { return fields(field("axis", self.axis), field("capacity", self.capacity)); }
    shape compute_shape(const input_shapes& inputs) const;
    argument evaluate(const shape& output, const input_values& inputs) const;
};

/// Input 0 again, for a kernel to store in a cache. With a second input, `starts`, the store moves along `axis` as
/// `write_rows` says, in a cache of `length` rows. Nothing else may read it then. A third input only has to be
/// stored first.
struct stored_rows {
    static constexpr std::string_view name = "stored_rows";
    std::int64_t axis = 0;
    expr length;

    static auto reflect(auto& self) { return fields(field("axis", self.axis), field("length", self.length)); }
    static shape compute_shape(const input_shapes& inputs) { return inputs[0]; }
    static argument evaluate(const shape& /*output*/, const input_values& inputs) { return inputs[0]; }
    static index_map source_of(const index_query& query) { return {{{0, query.index}}}; }
};

/// True for `update_rows` and `append_rows`.
bool is_cache_in_place(instruction_ref ins);
/// If it is one of those and may grow: the axis, and the symbol for its buffer's length there.
std::optional<std::pair<std::size_t, expr>> capacity_of(instruction_ref ins);

} // namespace ingot::op
