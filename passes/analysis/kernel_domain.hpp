#pragma once

#include "passes/analysis/graph_facts.hpp"

namespace ingot {

enum class kernel_family : std::uint8_t { map, reduce, scan, sort, scatter, contract, attention };

std::string_view name_of(kernel_family family);

/// The positions that a kernel walks: the elements of a map's results, of the reductions' inputs, or of a product.
///
/// The reductions or the product are its *cores*. What is computed from a core is *placed*: each position of the
/// domain computes one particular element of it. Everything else in a body is read at whatever index its users ask.
/// Behind a `slice` some positions compute no element, and behind a `pad` some elements are computed by no position.
/// A map has a core only if it stores both a value and a view of that value.
class kernel_domain {
public:
    /// The domain of the kernel that grows around one core.
    static kernel_domain around(instruction_ref core);
    /// The domain of a fused body.
    explicit kernel_domain(const module& body);
    /// For each `pad` that is placed in `body`, a domain that walks its elements, and has it as its core.
    std::vector<kernel_domain> paddings(const module& body) const;

    kernel_family family() const { return family_; }
    const std::vector<expr>& dims() const { return dims_; }
    /// For each dimension, whether the reductions run over it.
    const std::vector<bool>& reduced() const { return reduced_; }
    /// An index for each dimension.
    const tensor_index& position() const { return position_; }
    /// In the body's order, so that each reduction needs only earlier ones.
    const std::vector<instruction_ref>& cores() const { return cores_; }

    /// Makes `ins` a core or a placed instruction, if it can be one. Its inputs that are not placed must not depend
    /// on a core.
    bool try_place(instruction_ref ins);
    /// Places a reduction over short runs of a row, such as the scale of each 128 values after a norm.
    bool try_place_group(instruction_ref ins);
    /// Those reductions, in the body's order. No core needs one.
    const std::vector<instruction_ref>& groups() const { return groups_; }
    /// How many neighbours along the last dimension compute the same element of `ins`, because it is a group's.
    int group_length(instruction_ref ins) const;
    bool is_placed(instruction_ref ins) const { return placed_.contains(ins); }
    std::size_t placed_count() const { return placed_.size(); }
    /// True if a placed instruction has one element for each row, rather than for each position.
    bool is_per_row(instruction_ref ins) const { return placed_.at(ins).per_row; }
    /// True if each position computes the element of a placed instruction that has the position's own index.
    bool is_aligned(instruction_ref ins) const;
    /// True if a slice or a pad lies between the cores and a placed instruction.
    bool is_shifted(instruction_ref ins) const { return placed_.at(ins).shifted; }

    /// The element of `ins` that the position `at` computes. An instruction that is not placed must have the
    /// domain's dimensions, and is taken at that position.
    tensor_index index_of(instruction_ref ins, const tensor_index& at) const;
    /// Whether the position `at` computes an element of `ins` at all.
    expr condition_of(instruction_ref ins, const tensor_index& at) const;
    /// A position that computes the element `index` of `ins`, but for the shifts of slices and pads.
    tensor_index position_of(instruction_ref ins, tensor_index index) const;

private:
    struct placement {
        /// In terms of `position_`.
        tensor_index index;
        bool per_row = false;
        int reshapes = 0;
        /// Where this is false, the index is out of range.
        expr when = 1;
        bool shifted = false;
        /// The pad that it follows, if any.
        instruction_ref pad = nullptr;
        /// The reduction for each of whose groups it has one element, if any.
        instruction_ref group = nullptr;
    };

    kernel_domain() = default;
    void start(instruction_ref core);
    tensor_index row_of(tensor_index at) const;
    std::optional<placement> place_reduction(instruction_ref ins) const;
    std::optional<placement> place_elementwise(instruction_ref ins) const;
    std::optional<placement> place_view(instruction_ref ins) const;
    std::optional<placement> place_shift(instruction_ref ins) const;
    expr moved_to(const expr& e, const tensor_index& at) const;

    kernel_family family_ = kernel_family::map;
    std::vector<expr> dims_;
    std::vector<bool> reduced_;
    tensor_index position_;
    std::vector<instruction_ref> cores_;
    std::vector<instruction_ref> groups_;
    std::unordered_map<instruction_ref, placement> placed_;
};

/// Each reshape on the way to an element multiplies the size of its index, so a kernel takes only this many in a row.
inline constexpr int most_reshapes = 5;

} // namespace ingot
