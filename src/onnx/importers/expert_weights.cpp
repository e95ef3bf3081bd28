// The formats of QMoE's weights. Fusion leaves their dequantising to the product's loads.

#include "src/onnx/importers/expert_weights.hpp"

#include "src/onnx/importers/block_weights.hpp"
#include "src/onnx/importers/float_weights.hpp"
#include "src/onnx/importers/products.hpp"
#include "src/ops/quantization.hpp"

namespace ingot::onnx {
namespace {

std::size_t codes_input(std::size_t number) { return 2 + (3 * number); }
std::size_t scales_input(std::size_t number) { return 3 + (3 * number); }

std::string bits_attribute(std::size_t number) { return to_text("fc", number + 1, "_expert_weight_bits"); }

/// Without blocks, a row has one scale, and the zero points are packed along the rows.
term integer_weights(node& n, std::size_t number) {
    const std::size_t zero_points = 11 + number;
    const element_type type = code_type(n, bits_attribute(number), bit_width_of(code_type(n, "expert_weight_bits")));
    std::vector<expr> dims = n.input_of_rank(codes_input(number), 3)->dims();
    dims[2] = dims[2] * (8 / bit_width_of(type));
    const term given = real_input(n, scales_input(number));
    // Prepacked weights need not say so, but they are stored as [experts, inputs, outputs] and their scales are not.
    if (n.integer_or("weights_prepacked", -1) == 1 ||
        (given.dims().size() > 1 && refuted(equal(given.dims()[1], dims[1]))))
        refuse("weights that are prepacked for one of ONNX Runtime's kernels are not supported: each output needs a "
               "row of codes. onnxruntime-genai's builder writes those with qmoe_weights_prepacked=0");
    const std::int64_t block = n.integer_or("block_size", 0);
    const bool has_blocks = given.dims().size() == 3 && block != 0;
    std::vector<expr> grid{dims[0], dims[1]};
    if (has_blocks)
        grid.push_back(ceil_div(dims[2], checked_block(block)));
    const auto spread = [&](const term& values) {
        if (values.dims().empty())
            return values;
        return has_blocks ? term{n, op::spread_blocks(n, values.get(), dims, {block})} : values.placed_at(0, 3);
    };
    const term scales = given.reshaped(grid);
    const term zeros =
        n.has_input(zero_points) ? unpacked(n, input_term(n, zero_points), type, grid) : middle_code(n, type);
    const term codes = unpacked(n, input_term(n, codes_input(number)), type, dims).to(scales.type());
    return (codes - spread(zeros.to(scales.type()))) * spread(scales);
}

term times_global_scale(node& n, const term& weights, std::size_t number) {
    if (number == 2)
        refuse("a third projection is not supported in a format with global scales, as it has none");
    return weights * typed_input(n, 15 + number, float_type, 1).reshaped({weights.dims()[0], 1, 1});
}

/// The blocks are square. With none, an expert has one scale.
term fp8_weights(node& n, std::size_t number) {
    // The codes' type tells their width, and they have one layout.
    for (const std::string& name : {bits_attribute(number), {"expert_weight_bits"}, {"weights_prepacked"}})
        n.ignore(name);
    const term codes = typed_input(n, codes_input(number), fp8e4m3fn_type, 3);
    if (n.integer_or("block_size", 0) <= 0)
        return times_global_scale(n, codes.to(float_type), number);
    const std::int64_t block = block_length(n, 0);
    return block_scaled(n, codes, real_input(n, scales_input(number)), {block, block});
}

/// The bytes are [experts, inputs, outputs / 2], with an even output in the lower bits. NVFP4's may instead hold
/// [experts, outputs, inputs / 2] under those same dimensions.
term fp4_weights(node& n, std::size_t number, bool is_nvfp4) {
    const std::int64_t block = is_nvfp4 ? 16 : 32;
    if (const std::int64_t given = n.integer_or("block_size", 0); given > 0 && given != block)
        fail("'block_size' is ", given, " but this format's is ", block);
    if (n.integer_or(bits_attribute(number), n.integer_or("expert_weight_bits", 4)) != 4)
        fail("FP4 weights must have 4 bits");
    const term bytes = typed_input(n, codes_input(number), uint8_type, 3);
    const term scales = typed_input(n, scales_input(number), is_nvfp4 ? fp8e4m3fn_type : fp8e8m0_type, 3);
    const std::vector<expr> dims{scales.dims()[0], scales.dims()[1], scales.dims()[2] * block};
    if (bytes.dims() != std::vector{dims[0], dims[2], dims[1] / 2})
        refuse("FP4 weights of ", bytes.get()->get_shape(), " are not supported beside scales of ",
               scales.get()->get_shape(), "; they must be [experts, inputs, outputs / 2]");
    const op::unpack to_codes{fp4e2m1_type};
    const std::int64_t layout = n.integer_or("weights_prepacked", -1);
    // For MXFP4, the schema says that a 1 changes nothing, but ONNX Runtime's CPU kernel then reads rows.
    if (layout < -1 || layout > (is_nvfp4 ? 1 : 0))
        refuse("'weights_prepacked' is ", layout, ", which is not supported for this format");
    const bool has_rows = layout == 1;
    const term codes = has_rows ? bytes.reshaped({dims[0], dims[1], dims[2] / 2}).then(to_codes)
                                : term{n, transposed_matrices(n, bytes.then(to_codes).get())};
    return times_global_scale(n, block_scaled(n, codes, scales, {block}), number);
}

} // namespace

instruction_ref expert_weights(node& n, std::size_t number) {
    const std::string kind = n.choice("quant_type", {"int", "fp8", "fp4", "nvfp4"});
    const element_type type = n.input(0)->type();
    if (kind == "int")
        return integer_weights(n, number).to(type).get();
    return (kind == "fp8" ? fp8_weights(n, number) : fp4_weights(n, number, kind == "nvfp4")).to(type).get();
}

} // namespace ingot::onnx
