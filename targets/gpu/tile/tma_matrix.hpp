#pragma once

#include "targets/codegen/emitter.hpp"

namespace ingot::gpu {

/// A batch of matrices that TMA can move: along their lines, across them, and to a matrix of the batch.
class tma_matrix {
public:
    /// Nothing unless the elements lie at regular, aligned distances in one buffer. `locate` gives the index in `ins`
    /// for a matrix, a line and a place in it.
    using locator = std::function<tensor_index(const tensor_index&, const expr&, const expr&)>;
    static std::optional<tma_matrix> of_input(const codegen::fused_kernel& source, instruction_ref ins,
                                              const std::vector<expr>& batch, const expr& lines, const expr& length,
                                              const locator& locate);
    /// The same where a `gather_matrices` chooses each matrix of the batch.
    static std::optional<tma_matrix> of_chosen_input(const codegen::fused_kernel& source, instruction_ref ins,
                                                     const std::vector<expr>& batch, const expr& lines,
                                                     const expr& length, const locator& locate);
    /// The same for a kernel's only output, if it has all of the product's elements.
    static std::optional<tma_matrix> of_output(const codegen::fused_kernel& source, const std::vector<expr>& batch,
                                               const expr& rows, const expr& columns);

    /// True if its lines are known not to begin with those of the cache.
    bool straddles_lines() const { return straddles_lines_; }

    /// True if its coordinates fit TMA's 32 bits, however large its buffer is.
    /// `short_size` is one that the caller knows to be short.
    bool has_short_coordinates(const expr& short_size = 0) const;

    void round_to_tf32() { tensor_.rounds_to_tf32 = true; }
    kernel::buffer add_descriptor(codegen::emitter& body, int line_elements, int lines) const;
    /// What `corner` takes for a matrix of the batch. It emits the lookup, if there is one.
    tensor_index find_matrix(codegen::emitter& body, const tensor_index& batch) const;
    kernel::values corner(codegen::index_values& indices, const tensor_index& batch, const expr& line,
                          const expr& along) const;

private:
    /// The indices of an element: the batch's, then the line and the place along it.
    struct element;
    static std::optional<tma_matrix> find(codegen::tma_tensor tensor, element_type type, const element& at,
                                          const expr& offset, const expr& buffer_size);

    codegen::tma_tensor tensor_;
    tensor_index batch_;
    /// The third coordinate, in terms of `batch_`.
    expr matrix_;
    /// If set, `batch_` is only the number of the matrix that this view chooses.
    instruction_ref chooser_ = nullptr;
    bool straddles_lines_ = false;
};

} // namespace ingot::gpu
