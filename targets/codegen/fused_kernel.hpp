#pragma once

#include "passes/analysis/kernel_domain.hpp"
#include "passes/memory/storage.hpp"

namespace ingot::codegen {

/// One element, or one for each lane if the index has a lane in it.
struct position {
    tensor_index index;
    /// Where this is false the index may be out of range: nothing is read or written, and values are arbitrary.
    expr valid = 1;

    friend bool operator==(const position&, const position&) = default;
};

/// An element that is one of an input's, unchanged.
struct direct_read {
    std::size_t input = 0;
    expr offset;
    /// Where this is false the element is zero.
    expr valid = 1;
};

/// One fused instruction, as the generators see it.
class fused_kernel {
public:
    /// See `overlap_plan` for the last two.
    fused_kernel(instruction_ref fused, const buffer_map& buffers,
                 const std::function<bool(instruction_ref)>& is_settled = &instruction::is_literal,
                 bool may_overlap = true);

    /// The same kernel with every symbol replaced.
    fused_kernel transform(const std::function<expr(const expr&)>& replacement) const;

    const module& body() const { return *body_; }
    /// The family, the positions that the kernel walks, and its reductions or its product.
    const kernel_domain& domain() const { return domain_; }
    /// See `kernel_domain::paddings`.
    const std::vector<kernel_domain>& paddings() const { return paddings_; }
    /// The domain's dimensions from outermost to innermost: the order that suits the memory that it reads and writes.
    const std::vector<std::int64_t>& order() const { return order_; }

    const std::vector<instruction_ref>& outputs() const { return outputs_; }
    const std::vector<std::int64_t>& input_layout(std::size_t i) const { return input_storage_.at(i).layout; }
    const std::vector<std::int64_t>& output_layout(std::size_t i) const { return output_storage_.at(i).layout; }
    /// The elements of each buffer that it uses, which are more than a tensor's own if that is a part of a concat.
    std::vector<expr> buffer_sizes() const;

    /// True if the output has one element for each row of a reduction, rather than for each position.
    bool is_per_row(std::size_t output) const;

    /// True if all results are floats of 16 bits or fewer, or are rounded to 8-bit codes. That hides the error of the
    /// quick functions.
    bool has_narrow_results() const;

    /// True for a weight: an input that no kernel writes.
    bool is_constant(std::size_t input) const { return is_constant_.at(input); }
    /// True if an instruction of the body is computed from such inputs and literals alone.
    bool is_constant(instruction_ref ins) const;
    bool may_overlap() const { return may_overlap_; }

    /// The part of its program's launches that are of this kernel, from 0 to 1. It tells what a variant is worth.
    double share() const { return share_; }
    void set_share(double share) { share_ = share; }

    std::size_t input_number(instruction_ref parameter) const;
    expr input_offset(std::size_t input, const tensor_index& index) const;
    expr output_offset(std::size_t output, const tensor_index& index) const;
    /// Gives the position along `extent` that is at `at` of a view's input of indices.
    using lookup = std::function<expr(instruction_ref view, std::size_t input, const position& at, const expr& extent)>;
    /// Where the element `at` of `ins` lies, if only views with no other fill than zero lead to it. Views that look up
    /// their positions count only with `look_up`.
    std::optional<direct_read> find_direct_read(instruction_ref ins, position at, const lookup& look_up = {}) const;

    /// The size of the narrowest and of the widest element among the tensors that have as many elements as the
    /// domain, or among the largest if there are none such. It tells how many lanes make a full memory access.
    std::pair<int, int> element_sizes() const { return element_sizes(product(domain_.dims())); }
    std::pair<int, int> element_sizes(const expr& count) const;

    /// Equal for kernels that compile to the same code, given the same share.
    std::string key() const;

private:
    fused_kernel(std::shared_ptr<const module> body, std::vector<std::int64_t> order,
                 std::vector<storage> input_storage, std::vector<storage> output_storage);

    std::shared_ptr<const module> body_;
    kernel_domain domain_;
    std::vector<kernel_domain> paddings_;
    std::vector<instruction_ref> outputs_;
    std::vector<std::int64_t> order_;
    std::vector<storage> input_storage_;
    std::vector<storage> output_storage_;
    std::vector<bool> is_constant_;
    bool may_overlap_ = true;
    double share_ = 1;
};

} // namespace ingot::codegen
