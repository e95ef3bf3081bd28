// ONNX Runtime's ops in which one tensor gates another, and the gates of its linear attention.

#include "src/onnx/importers/products.hpp"

namespace ingot::onnx {
namespace {

term sigmoid(const term& x) { return term::call("sigmoid", {x}); }

/// Each run of as many elements as the scale has is normalised on its own.
term import_gated_rms_norm(node& n) {
    const term x = real_input(n, 0);
    const expr size = n.input_of_rank(1, 1)->dims()[0];
    if (x.dims().empty() || size == 0 || refuted(equal(x.dims().back() % size, 0)))
        fail("the last dimension of ", n.input(0)->get_shape(), " must be a multiple of the scale's ", size);
    std::vector<expr> runs = x.dims();
    runs.back() = runs.back() / size;
    runs.push_back(size);
    const operation norm = make_op("rms_norm", {{"axis", -1}, {"epsilon", n.real_or("epsilon", 1e-5)}});
    const term y{n, n.add(norm, x.reshaped(runs).get(), real_input(n, 1).get())};
    const term gate = real_input(n, 2).broadcast(x.dims()).reshaped(runs);
    const bool is_sigmoid = n.choice("activation", {"silu", "swish", "sigmoid"}) == "sigmoid";
    return (y * (is_sigmoid ? sigmoid(gate) : gate * sigmoid(gate))).to(n.input(0)->type()).reshaped(x.dims());
}

outputs import_linear_attention_gate(node& n) {
    const element_type type = n.input(0)->type();
    const term a = real_input(n, 0);
    const auto for_each_head = [&](std::size_t i) { return term{n, n.input_of_rank(i, 1)}.broadcast(a.dims()); };
    const term softplus{n, n.import_as("Softplus", {(a + for_each_head(1)).get()}, n.opset()).values.front()};
    return op::input_refs{(softplus * for_each_head(2)).to(type).get(),
                          n.has_input(3) ? sigmoid(real_input(n, 3)).to(type).get() : nullptr};
}

term import_gated_add(node& n) {
    const term x = input_term(n, 0);
    if (x.dims().empty())
        fail("the input must have a dimension");
    std::vector<expr> rows = x.dims();
    rows.back() = 1;
    const term gate = n.has_input(3) ? sigmoid(matmul(n, n.input(2), n.input_of_rank(3, 2))) : input_term(n, 2);
    return x + input_term(n, 1).broadcast(x.dims()) * gate.broadcast(rows);
}

/// With one input, the first half of its last dimension gates the second.
term import_swiglu(node& n) {
    const element_type type = n.input(0)->type();
    term gate = real_input(n, 0);
    term linear = gate;
    if (n.has_input(1)) {
        linear = real_input(n, 1).broadcast(gate.dims());
    } else {
        if (gate.dims().empty())
            fail("the input must have a dimension");
        const expr size = gate.dims().back();
        gate = gate.slice(-1, 0, size / 2);
        linear = linear.slice(-1, size / 2, size).reshaped(gate.dims());
    }
    if (const double limit = n.real_or("limit", 0); limit > 0) {
        gate = min(gate, limit);
        linear = clamp(linear, -limit, limit);
    }
    gate = gate * sigmoid(gate * n.real_or("activation_alpha", 1));
    if (n.flag("round_activation"))
        gate = gate.to(type).to(linear.type());
    const double beta = n.real_or("activation_beta", 0);
    return (gate * (beta == 0 ? linear : linear + beta)).to(type);
}

const importer_registration registered{
    {"com.microsoft.GatedAdd", import_gated_add},
    {"com.microsoft.GatedRMSNorm", import_gated_rms_norm},
    {"com.microsoft.LinearAttentionGate", import_linear_attention_gate},
    {"com.microsoft.SwiGLU", import_swiglu},
};

} // namespace
} // namespace ingot::onnx
