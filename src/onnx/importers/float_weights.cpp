// ONNX Runtime's products with NVFP4 and FP8 weights. Fusion leaves their dequantising to the product's loads.

#include "src/onnx/importers/float_weights.hpp"

#include "src/onnx/importers/products.hpp"
#include "src/ops/quantization.hpp"

namespace ingot::onnx {

term typed_input(node& n, std::size_t i, element_type type, std::size_t rank) {
    instruction_ref x = n.input_of_rank(i, rank);
    if (x->type() != type)
        fail("input ", i, " is ", x->get_shape(), " but must be of ", type);
    return {n, x};
}

std::int64_t block_length(node& n, std::int64_t usual) {
    const std::int64_t length = n.integer_or("block_size", usual);
    if (length < 1 || length > expr::largest_size)
        fail("'block_size' is ", length, " but must be a positive size");
    return length;
}

term block_scaled(node& n, const term& codes, const term& scales, const integer_list& block) {
    std::vector<expr> grid = codes.dims();
    const std::span blocked = std::span{grid}.last(block.size());
    for (std::size_t d = 0; d < block.size(); ++d)
        blocked[d] = ceil_div(blocked[d], block[d]);
    if (scales.dims() != grid)
        fail("the scales are ", scales.get()->get_shape(), " but must be ", grid, " for blocks of ", block);
    const operation dequantize = make_op("dequantizelinear", {{"block", block}});
    return {n, n.add(dequantize, codes.get(), scales.to(float_type).get())};
}

namespace {

/// `x` times the transpose of `weights`, plus input `bias`, in the type of the first input.
term linear_layer(node& n, const term& x, const term& weights, std::size_t bias) {
    const term y = matmul(n, x.get(), transposed_matrices(n, weights.to(x.type()).get()));
    const term sum = n.has_input(bias) ? y + term{n, n.input_of_rank(bias, 1)}.to(y.type()).broadcast(y.dims()) : y;
    return sum.to(n.input(0)->type());
}

term import_fp4_product(node& n) {
    // The activations' scale is for kernels that quantise them, which the op does not ask for.
    n.ignore_input(4);
    const term codes = typed_input(n, 1, uint8_type, 2).then(op::unpack{fp4e2m1_type});
    const term scales = typed_input(n, 2, uint8_type, 2).then(op::bit_cast{fp8e4m3fn_type});
    const term weights = block_scaled(n, codes, scales, {block_length(n, 16)}) * real_input(n, 3).reshaped({});
    return linear_layer(n, input_term(n, 0), weights, 5);
}

term import_fp8_product(node& n) {
    const term codes = typed_input(n, 1, fp8e4m3fn_type, 2);
    const term weights = block_scaled(n, codes, typed_input(n, 2, float_type, 2), {block_length(n, 128)});
    if (!n.has_input(3))
        return linear_layer(n, input_term(n, 0), weights, 4);
    instruction_ref scale = real_input(n, 3).reshaped({}).get();
    const operation quantize = make_op("quantizelinear", {{"out_type", fp8e4m3fn_type}, {"saturate", true}});
    instruction_ref rounded = n.add(quantize, real_input(n, 0).get(), scale);
    return linear_layer(n, {n, n.add(make_op("dequantizelinear"), rounded, scale)}, weights, 4);
}

const importer_registration registered{
    {"com.microsoft.MatMulBlockQuantizedFp4Weight", import_fp4_product},
    {"com.microsoft.MatMulBlockQuantizedFp8Weight", import_fp8_product},
};

} // namespace
} // namespace ingot::onnx
