// The formats of QMoE's weights. Fusion leaves their dequantising to the product's loads.

#include "src/onnx/importers/expert_weights.hpp"

#include "src/onnx/importers/block_weights.hpp"
#include "src/onnx/importers/float_weights.hpp"
#include "src/onnx/importers/prepacked_codes.hpp"
#include "src/onnx/importers/products.hpp"
#include "src/ops/quantization.hpp"

#include <algorithm>

namespace ingot::onnx {
namespace {

std::size_t codes_input(std::size_t number) { return 2 + (3 * number); }
std::size_t scales_input(std::size_t number) { return 3 + (3 * number); }

std::string bits_attribute(std::size_t number) { return to_text("fc", number + 1, "_expert_weight_bits"); }

/// One projection of integers, as the node gives it.
struct integer_matrices {
    integer_matrices(node& n, std::size_t number)
        : type(code_type(n, bits_attribute(number), bit_width_of(code_type(n, "expert_weight_bits")))),
          bytes(n.input_of_rank(codes_input(number), 3)), dims(bytes->dims()) {
        const std::vector<expr>& scales = n.input(scales_input(number))->dims();
        dims[2] = dims[2] * (8 / bit_width_of(type));
        // Prepacked weights may be stored as [experts, inputs, outputs]. Their scales never are.
        is_flipped = scales.size() > 1 && refuted(equal(scales[1], dims[1]));
        if (is_flipped)
            std::swap(dims[1], dims[2]);
        if (scales.size() == 3)
            block = n.integer_or("block_size", 0);
    }

    prepacked_codes prepacked() const {
        const auto fixed = [](const expr& size) { return size.is_constant() ? size.constant() : 0; };
        return {static_cast<int>(bit_width_of(type)), fixed(dims[1]), fixed(dims[2])};
    }
    bool may_be_prepacked() const { return prepacked().is_possible(); }
    bool is_square() const { return dims[1] == dims[2]; }
    bool looks_prepacked() const { return prepacked().is_likely(bytes, block > 0 ? block : prepacked().depth); }

    element_type type;
    instruction_ref bytes;
    /// [experts, outputs, inputs].
    std::vector<expr> dims;
    bool is_flipped = false;
    /// 0 if a row has one scale.
    std::int64_t block = 0;
};

/// The default of `weights_prepacked` means the layout of whichever provider the file was made for: rows for the CPU,
/// and prepacked for CUDA. A node's projections all have the same.
bool is_prepacked(node& n) {
    const std::int64_t said = n.integer_or("weights_prepacked", -1);
    if (said < -1 || said > 1)
        fail("'weights_prepacked' is ", said, " but must be -1, 0 or 1");
    std::vector<integer_matrices> all;
    for (std::size_t number = 0; number < 3 && n.has_input(codes_input(number)); ++number)
        all.emplace_back(n, number);
    const bool is_flipped = std::ranges::any_of(all, &integer_matrices::is_flipped);
    if (said == 0 && is_flipped)
        fail("'weights_prepacked' is 0, but the weights do not have a row for each row of their scales");
    if (said != -1 || is_flipped || !std::ranges::all_of(all, &integer_matrices::may_be_prepacked))
        return said == 1 || is_flipped;
    const bool is_square = std::ranges::all_of(all, &integer_matrices::is_square);
    if (is_square || std::ranges::any_of(all, &integer_matrices::looks_prepacked))
        refuse("the weights' layout cannot be told, as ",
               is_square ? "all are square" : "they have the shape of rows but codes that look prepacked",
               ". Set the attribute 'weights_prepacked' to 1 if the model was made for ONNX Runtime's CUDA provider, "
               "and else to 0");
    return false;
}

/// Without blocks, a row has one scale, and the zero points are packed along the rows.
term integer_weights(node& n, std::size_t number) {
    const std::size_t zero_points = 11 + number;
    const integer_matrices stored{n, number};
    const element_type type = stored.type;
    const std::vector<expr>& dims = stored.dims;
    const term bytes = is_prepacked(n) ? stored.prepacked().as_rows(n, stored.bytes) : term{n, stored.bytes};
    const term given = real_input(n, scales_input(number));
    const std::int64_t block = n.integer_or("block_size", 0);
    const bool has_blocks = stored.block != 0;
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
    const term codes = unpacked(n, bytes, type, dims).to(scales.type());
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
