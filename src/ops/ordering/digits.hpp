#pragma once

#include <ingot/builder.hpp>

/// The two steps of one pass of a radix sort, which `split_rows` makes for a GPU. They take unsigned items
/// [rows, length], whose *digit* is the 8 bits from `shift` on.
namespace ingot::op {

inline constexpr int digit_bits = 8;
inline constexpr int digit_values = 1 << digit_bits;

struct digit_pass {
    std::int64_t shift = 0;
    /// The items of a row that are counted together: 1,024, 2,048 or 4,096.
    std::int64_t tile = 4096;

    static auto reflect(auto& self) { return fields(field("shift", self.shift), field("tile", self.tile)); }
    shape counts_of(const input_shapes& inputs) const;
};

/// Gives [rows, tiles, 256]: how often each digit occurs in each tile.
struct count_digits : digit_pass {
    static constexpr std::string_view name = "count_digits";

    shape compute_shape(const input_shapes& inputs) const;
    instruction_ref decompose(builder& b, const std::vector<instruction_ref>& inputs) const;
};

/// (items, their counts) gives the items in the order of their digits, and otherwise in the order that they had. With
/// `summed`, the counts are the running sums over the tiles.
struct sort_by_digit : digit_pass {
    static constexpr std::string_view name = "sort_by_digit";
    bool summed = false;

    static auto reflect(auto& self) {
        return std::tuple_cat(digit_pass::reflect(self), fields(field("summed", self.summed)));
    }
    shape compute_shape(const input_shapes& inputs) const;
    instruction_ref decompose(builder& b, const std::vector<instruction_ref>& inputs) const;
};

} // namespace ingot::op
