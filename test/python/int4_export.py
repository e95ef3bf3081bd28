"""Writes a Llama in the manner of onnxruntime-genai's model builder: int4 weights and ONNX Runtime's own ops."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

BLOCK = 32


class Graph:
    def __init__(self):
        self.nodes, self.constants = [], []

    def constant(self, values):
        self.constants.append(numpy_helper.from_array(np.asarray(values), f"constant{len(self.constants)}"))
        return self.constants[-1].name

    def weight(self, layer):
        return self.constant(layer.weight.detach().numpy())

    def add(self, op, *inputs, outputs=None, **attributes):
        """Gives the name of the one output, unless `outputs` names them."""
        domain, _, op = op.rpartition(".")
        name = f"{op}{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, inputs, outputs or [name], name, domain=domain, **attributes))
        return outputs or name

    def quantized(self, *layers):
        """The rows of the layers' weights as codes [N, K / 32, 16] around a zero of 8, and scales [N, K / 32]."""
        weights = np.concatenate([layer.weight.detach().numpy() for layer in layers])
        blocks = weights.reshape(len(weights), -1, BLOCK)
        scales = np.take_along_axis(blocks, np.abs(blocks).argmax(-1)[..., None], -1) / -8
        codes = np.clip(np.rint(blocks / np.where(scales == 0, 1, scales)) + 8, 0, 15).astype(np.uint8)
        return codes[..., 0::2] | codes[..., 1::2] << 4, scales[..., 0]

    def product(self, x, *layers, outputs=None):
        codes, scales = self.quantized(*layers)
        sizes = {"K": scales.shape[1] * BLOCK, "N": len(scales), "bits": 4, "block_size": BLOCK}
        operands = (x, self.constant(codes), self.constant(scales.ravel()))
        return self.add("com.microsoft.MatMulNBits", *operands, outputs=outputs, **sizes)


def export_int4(model, path):
    config, body, g = model.config, model.model, Graph()
    heads = {"num_heads": config.num_attention_heads, "kv_num_heads": config.num_key_value_heads}
    angles = np.outer(np.arange(config.max_position_embeddings), body.rotary_emb.inv_freq.numpy())
    tables = [g.constant(function(angles).astype(np.float32)) for function in (np.cos, np.sin)]
    valid = g.add("ReduceSum", "attention_mask", g.constant([1]))
    last = g.add("Cast", g.add("Sub", valid, g.constant([1])), to=TensorProto.INT32)
    total = g.add("Cast", g.add("Gather", g.add("Shape", "attention_mask"), g.constant(1)), to=TensorProto.INT32)

    def add_and_normalise(x, update, norm):
        names = [f"normed{len(g.nodes)}", "", "", f"sum{len(g.nodes)}"]
        operands = (x, update, g.weight(norm))
        g.add("com.microsoft.SkipSimplifiedLayerNormalization", *operands, outputs=names, epsilon=config.rms_norm_eps)
        return names[3], names[0]

    codes, scales = g.quantized(body.embed_tokens)
    table = (g.constant(codes.reshape(len(codes), -1)), "input_ids", g.constant(scales))
    x = g.add("com.microsoft.GatherBlockQuantized", *table, bits=4, block_size=BLOCK, gather_axis=0, quantize_axis=1)
    norms = [layer.input_layernorm for layer in body.layers] + [body.norm]
    normed = g.add("SimplifiedLayerNormalization", x, g.weight(norms[0]), axis=-1, epsilon=config.rms_norm_eps)
    caches = []
    for i, layer in enumerate(body.layers):
        attention, mlp, own = layer.self_attn, layer.mlp, [f"{i}.key", f"{i}.value"]
        caches += own
        qkv = g.product(normed, attention.q_proj, attention.k_proj, attention.v_proj)
        operands = (qkv, "", "", *(f"past_key_values.{it}" for it in own), last, total, *tables)
        names = [f"mixed{i}", *(f"present.{it}" for it in own)]
        g.add("com.microsoft.GroupQueryAttention", *operands, outputs=names, do_rotary=1, **heads)
        x, normed = add_and_normalise(x, g.product(names[0], attention.o_proj), layer.post_attention_layernorm)
        gate = g.product(normed, mlp.gate_proj)
        hidden = g.add("Mul", g.add("Mul", gate, g.add("Sigmoid", gate)), g.product(normed, mlp.up_proj))
        x, normed = add_and_normalise(x, g.product(hidden, mlp.down_proj), norms[i + 1])
    g.product(normed, model.lm_head, outputs=["logits"])

    def declared_caches(prefix, length):
        dims = ["batch_size", config.num_key_value_heads, length, config.head_dim]
        return [helper.make_tensor_value_info(f"{prefix}.{it}", TensorProto.FLOAT, dims) for it in caches]

    inputs = [
        helper.make_tensor_value_info("input_ids", TensorProto.INT64, ["batch_size", "sequence_length"]),
        helper.make_tensor_value_info("attention_mask", TensorProto.INT64, ["batch_size", "total_sequence_length"]),
        *declared_caches("past_key_values", "past_sequence_length"),
    ]
    logits = helper.make_tensor_value_info("logits", TensorProto.FLOAT, ["batch_size", "sequence_length", None])
    outputs = [logits, *declared_caches("present", "total_sequence_length")]
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    graph = helper.make_graph(g.nodes, "llama", inputs, outputs, g.constants)
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=10), path)
