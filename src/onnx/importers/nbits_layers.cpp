// ONNX Runtime's ops that join an RMS norm and the MatMulNBits that read it.

#include "src/onnx/importers/block_weights.hpp"

namespace ingot::onnx {
namespace {

struct normalized_input {
    instruction_ref value = nullptr;
    /// The input plus the skip, before the norm. Null with no skip.
    instruction_ref sum = nullptr;
};

/// From the first three inputs: x, a skip, and the norm's scale.
normalized_input normalized(node& n, double usual_epsilon) {
    const element_type type = n.input(0)->type();
    term x = real_input(n, 0);
    if (n.has_input(1))
        x = x + real_input(n, 1).broadcast(x.dims());
    const operation norm = make_op("rms_norm", {{"axis", -1}, {"epsilon", n.real_or("epsilon", usual_epsilon)}});
    return {n.convert(n.add(norm, x.get(), real_input(n, 2).get()), type), n.has_input(1) ? x.to(type).get() : nullptr};
}

/// A product's codes, scales and bias are the inputs from `first` on.
term project(node& n, instruction_ref x, std::string_view columns, std::size_t first) {
    return nbits_product(n, x, columns, {.codes = first, .scales = first + 1, .bias = first + 2});
}

outputs import_qkv(node& n) {
    const normalized_input x = normalized(n, 1e-6);
    return op::input_refs{project(n, x.value, "Nq", 3).get(), project(n, x.value, "Nkv", 6).get(),
                          project(n, x.value, "Nkv", 9).get(), x.sum};
}

outputs import_mlp(node& n) {
    if (const auto kind = n.required<std::string>("activation"); kind != "silu")
        refuse("the activation '", kind, "' is not supported");
    n.ignore("epsilon");
    const normalized_input x = n.has_input(1) || n.has_input(2) ? normalized(n, 1e-5) : normalized_input{n.input(0)};
    const element_type type = x.value->type();
    const term gate = project(n, x.value, "N", 3).to(compute_type(type));
    const term linear = project(n, x.value, "N", 6).to(gate.type());
    return op::input_refs{(gate * gate.then(make_op("sigmoid")) * linear).to(type).get(), x.sum};
}

const importer_registration registered{{"com.microsoft.MatMulNBitsMlp", import_mlp},
                                       {"com.microsoft.MatMulNBitsQkv", import_qkv}};

} // namespace
} // namespace ingot::onnx
