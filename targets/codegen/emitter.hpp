#pragma once

#include "src/runtime/program/tensor_map.hpp"
#include "targets/codegen/fused_kernel.hpp"
#include "targets/codegen/index_values.hpp"

namespace ingot::codegen {

/// A part of an input's or output's buffer, as TMA sees it. All is counted in elements, from the innermost
/// dimension out; `runtime::tensor_map` has the rules.
struct tma_tensor {
    kernel_parameter::kind what = kernel_parameter::kind::input;
    std::size_t index = 0;
    expr offset;
    std::vector<expr> sizes;
    /// The first is 1.
    std::vector<expr> strides;
    std::vector<int> box;
    bool rounds_to_tf32 = false;
};

/// Emits the code of a fused body, an element or a vector of them at a time. A generator supplies the loops, and the
/// reductions or the product; everything around those comes from here.
///
/// Views only change the index, and loads become what the index allows: one broadcast element, a vector, or a gather.
/// A value is emitted once for each position, and used again while it is visible. Values have `compute_type` of their
/// instruction's type, and are scalars where they are the same in all lanes.
class emitter {
public:
    /// `index_type` is int32 or int64.
    emitter(const fused_kernel& source, kernel::function& f, element_type index_type);

    const fused_kernel& source() const { return *source_; }
    kernel::function& code() const { return *code_; }
    index_values& indices() { return indices_; }

    /// The element `at` of an instruction that is not placed, such as an operand of the product.
    kernel::value compute(instruction_ref ins, const position& at);
    /// Like `compute`, but in the instruction's own type.
    kernel::value compute_stored(instruction_ref ins, const position& at);
    /// What the position `at` of the domain computes of `ins`, such as the input of a reduction.
    kernel::value compute_in_domain(instruction_ref ins, const position& at);
    /// What it computes of an output, in the output's own type.
    kernel::value compute_output(std::size_t output, const position& at);
    /// Supplies what the position `at` of the domain computes of `ins`: a core's result, or a value that the generator
    /// kept. For a reduction only the row matters. A core must be supplied before anything that uses it is asked for.
    void define(instruction_ref ins, const position& at, const kernel::value& x);
    /// Supplies an `inline_sum`, which each thread would otherwise compute alone.
    void supply(instruction_ref sum, const kernel::value& x);

    /// Runs `compute`, which opens no loop or branch, and only then reports the indices that were out of range. A
    /// report is a store, which the loads behind it would wait for.
    void with_late_faults(const std::function<void()>& compute);

    /// Computes and writes what the position `at` of the domain gives of one output. For an output with one element
    /// for each row, only the row matters.
    void store(std::size_t output, const position& at);
    /// Writes every output that has an element for each position.
    void store_positions(const position& at);
    /// Writes every output that has an element for each row.
    void store_rows(const position& at);
    /// Writes what the outputs have for the element `at` of a pad that lies outside the pad's input.
    void store_hole(const kernel_domain& padding, const position& at);

    /// As that of `fused_kernel`, and emits the lookups on the way.
    std::optional<direct_read> find_direct_read(instruction_ref ins, const position& at);
    /// The position along `extent` that is at `at` of a view's input of indices. One out of range is reported.
    expr emit_lookup(instruction_ref view, std::size_t input, const position& at, const expr& extent);
    kernel::buffer input_buffer(std::size_t input);
    kernel::buffer output_buffer(std::size_t output);
    /// Adds the parameters of a tensor map.
    kernel::buffer add_tensor_map(const tma_tensor& tensor);
    const std::vector<runtime::tensor_map>& tensor_maps() const { return tensor_maps_; }

    /// What each of the function's parameters is, in order.
    const std::vector<kernel_parameter>& parameters() const { return parameters_; }
    /// The lookups that may report an index out of range. Number `i` writes the first fault's number plus `i`.
    const std::vector<instruction_ref>& fault_sites() const { return fault_sites_; }

private:
    struct request {
        instruction_ref ins = nullptr;
        position at;
        friend bool operator==(const request&, const request&) = default;
    };
    struct request_hash {
        std::size_t operator()(const request& r) const;
    };

    static request request_in(const kernel_domain& domain, instruction_ref ins, const position& at);
    void store_in(const kernel_domain& domain, std::size_t output, const position& at);
    kernel::value emit(instruction_ref ins, const position& at);
    kernel::value emit_in(const kernel_domain& domain, instruction_ref ins, const position& at);
    kernel::value emit_inline_sum(instruction_ref ins);
    kernel::value emit_source(instruction_ref ins, const position& at);
    kernel::value remembered(const request& wanted, const std::function<kernel::value()>& make);
    kernel::value emit_view(instruction_ref ins, const position& at);
    kernel::value load(std::size_t input, const position& at);
    kernel::buffer buffer_for(kernel_parameter::kind what, std::size_t index, element_type type);
    void report_fault(instruction_ref view, const kernel::value& condition);

    const fused_kernel* source_;
    kernel::function* code_;
    bool quick_;
    std::vector<kernel_parameter> parameters_;
    index_values indices_;
    std::map<std::pair<kernel_parameter::kind, std::size_t>, kernel::buffer> buffers_;
    std::unordered_map<request, kernel::value, request_hash> known_;
    std::unordered_map<request, std::pair<expr, kernel::value>, request_hash> lookups_;
    std::vector<instruction_ref> fault_sites_;
    kernel::value first_fault_;
    /// Within `with_late_faults`: for each view, whether it met a fault.
    std::optional<std::vector<std::pair<instruction_ref, kernel::value>>> late_faults_;
    std::vector<runtime::tensor_map> tensor_maps_;
};

} // namespace ingot::codegen
