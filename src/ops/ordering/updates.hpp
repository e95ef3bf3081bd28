#pragma once

#include <ingot/builder.hpp>

namespace ingot {
class kernel_builder;
}

/// The ops that change a part of a tensor, and that can do so in its own memory.
namespace ingot::op {

/// (data, part): the data, with `part` in place of the elements `start`, `start + step`, ... along `axis`.
struct slice_scatter {
    static constexpr std::string_view name = "slice_scatter";
    std::int64_t axis = 0;
    expr start;
    std::int64_t step = 1;

    static auto reflect(auto& self) {
        return fields(field("axis", self.axis), field("start", self.start), field("step", self.step));
    }
    shape compute_shape(const input_shapes& inputs) const;
    instruction_ref decompose(builder& b, const std::vector<instruction_ref>& inputs) const;
};

/// A scatter whose kernel writes only the updates, because its result lies in the buffer of its data. The pass
/// `update_in_place` makes it, and `complete_kernels` gives it a copy of any data that is still needed.
///
/// Update `i` is a *window*, whose element `j` goes to the row-major offset `targets[i] * unit + j · strides` of the
/// data. Windows with different targets must not overlap. Those with equal targets apply in their order. A window that
/// does not lie within the data is an error, and is not written.
struct scatter_in_place {
    static constexpr std::string_view name = "scatter_in_place";

    enum input : std::uint8_t {
        data,
        /// int64 [count].
        targets,
        /// [count, window...].
        updates,
        /// Only if `sorted`: the int64 positions that sort the targets. Any further inputs only have to be stored
        /// first.
        order,
    };

    std::vector<expr> strides;
    std::int64_t unit = 1;
    std::string reduction = "none";
    /// Lets different threads take different targets. Otherwise they share out the elements of a window.
    bool sorted = false;

    static auto reflect(auto& self) {
        return fields(field("strides", self.strides), field("unit", self.unit), field("reduction", self.reduction),
                      field("sorted", self.sorted));
    }
    shape compute_shape(const input_shapes& inputs) const;
    instruction_ref decompose(builder& b, const std::vector<instruction_ref>& inputs) const;
    void generate(kernel_builder& k) const;

    /// The largest target at which a window of `updates` lies within `data`. It is negative if there is none.
    expr last_target(const shape& data, const shape& updates) const;
};

} // namespace ingot::op
