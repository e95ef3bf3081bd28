// ONNX Runtime's ops with weights that are quantised in blocks. Fusion leaves their dequantising to the reader's loads.

#include "src/onnx/importers/block_weights.hpp"

#include "src/onnx/importers/prepacked_codes.hpp"
#include "src/onnx/importers/products.hpp"
#include "src/ops/quantization.hpp"

#include <bit>

namespace ingot::onnx {

element_type code_type(node& n, std::string_view attribute, std::int64_t usual) {
    const std::int64_t bits = n.integer_or(attribute, usual);
    if (bits != 2 && bits != 4 && bits != 8)
        fail("'", attribute, "' is ", bits, ", and only 2, 4 and 8 are supported");
    if (bits == 8)
        return uint8_type;
    return bits == 4 ? uint4_type : uint2_type;
}

std::int64_t checked_block(std::int64_t size) {
    if (size < 16 || size > expr::largest_size || !std::has_single_bit(static_cast<std::uint64_t>(size)))
        fail("'block_size' is ", size, " but must be a power of 2, and at least 16");
    return size;
}

term unpacked(node& n, const term& bytes, element_type type, const std::vector<expr>& dims) {
    if (bytes.type() != uint8_type)
        fail("packed codes must be uint8, not ", bytes.get()->get_shape());
    std::vector<expr> rows = dims;
    rows.back() = ceil_div(dims.back() * bit_width_of(type), 8);
    if (type == uint8_type)
        return bytes.reshaped(rows);
    return {n, op::crop_to(n, bytes.reshaped(rows).then(op::unpack{type}).get(), dims)};
}

term middle_code(node& n, element_type type) { return {n, n.scalar(type, 1 << (bit_width_of(type) - 1))}; }

namespace {

/// [N, K], in the type of the scales.
term nbits_weights(node& n, const nbits_inputs& at, const expr& columns, const expr& depth) {
    const element_type type = code_type(n);
    const std::int64_t block = checked_block(n.required<std::int64_t>("block_size"));
    const std::vector<expr> grid{columns, ceil_div(depth, block)};
    const prepacked_codes layout{static_cast<int>(bit_width_of(type)), columns.constant(), depth.constant(),
                                 at.prepacked == 1};
    const term bytes = at.prepacked != 0 ? layout.as_rows(n, n.input(at.codes)) : input_term(n, at.codes);
    const term codes = unpacked(n, bytes, type, {columns, grid[1] * block});
    const term scales = real_input(n, at.scales).reshaped(grid);
    term zeros = middle_code(n, type);
    if (at.zero_points && n.has_input(*at.zero_points)) {
        const term given = input_term(n, *at.zero_points);
        zeros = is_float(given.type()) ? given.reshaped(grid) : unpacked(n, given, type, grid);
    }

    const auto spread = [&](const term& values) {
        if (values.dims().empty())
            return values;
        if (at.blocks && n.has_input(*at.blocks))
            return values.gather(1, term{n, n.input_of_rank(*at.blocks, 1)}.slice(0, 0, depth));
        return term{n, op::spread_blocks(n, values.get(), {columns, depth}, {block})};
    };
    const term centered =
        term{n, op::crop_to(n, codes.get(), {columns, depth})}.to(scales.type()) - spread(zeros.to(scales.type()));
    return (centered * spread(scales)).to(n.input(at.scales)->type());
}

term import_matmul_nbits(node& n) {
    const std::int64_t prepacked = n.integer_or("weight_prepacked", 0);
    if (prepacked < 0 || prepacked > 2)
        refuse("'weight_prepacked' is ", prepacked, ", and only 0, 1 and 2 are supported");
    return nbits_product(n, n.input(0), "N",
                         {.codes = 1, .scales = 2, .bias = 5, .zero_points = 3, .blocks = 4, .prepacked = prepacked});
}

/// The values of the codes of bitsandbytes: its own FP4, and the quantiles of a normal distribution.
std::vector<double> bnb4_values(std::int64_t kind) {
    if (kind == 1)
        return {-1,          -0.69619280, -0.52507305, -0.39491749, -0.28444138, -0.18477343, -0.091050036, 0,
                0.079580300, 0.16093020,  0.24611230,  0.33791524,  0.44070983,  0.56261700,  0.72295684,   1};
    if (kind != 0)
        fail("'quant_type' is ", kind, " but must be 0 for FP4 or 1 for NF4");
    std::vector<double> values;
    for (const double sign : {1, -1})
        for (const double twelfths : {0.0, 0.0625, 8.0, 12.0, 4.0, 6.0, 2.0, 3.0})
            values.push_back(sign * twelfths / 12);
    return values;
}

/// The blocks run through the rows of [N, K] as one list, and each byte has its first code in the upper bits.
term import_matmul_bnb4(node& n) {
    n.ignore("training_mode");
    const shape matrix{float_type, integer_list{n.required<std::int64_t>("N"), n.required<std::int64_t>("K")}};
    const expr count = matrix.element_count();
    const std::int64_t block = checked_block(n.required<std::int64_t>("block_size"));
    const std::vector<expr> pairs{ceil_div(count, 2), 2};
    const term bytes = input_term(n, 1).reshaped({pairs[0], 1}).broadcast(pairs);
    const term places = (1 - positions(n, 2)).to(uint8_type).broadcast(pairs);
    const term codes = term{n, n.add(op::extract_bits{4}, bytes.get(), places.get())}.reshaped({product(pairs)});
    const term table{n,
                     n.constant(literal{shape{float_type, {16}}, bnb4_values(n.required<std::int64_t>("quant_type"))})};
    instruction_ref scales = input_term(n, 2).to(float_type).reshaped({ceil_div(count, block)}).get();
    const term values =
        table.gather(0, codes.slice(0, 0, count)) * term{n, op::spread_blocks(n, scales, {count}, {block})};
    instruction_ref weights = values.to(n.input(0)->type()).reshaped(matrix.dims()).get();
    return matmul(n, n.input(0), n.flag("transB", true) ? transposed_matrices(n, weights) : weights);
}

term import_gather_block_quantized(node& n) {
    const term codes = input_term(n, 0);
    const term scales{n, n.input_of_rank(2, codes.dims().size())};
    const std::size_t rank = codes.dims().size();
    const std::size_t gathered = normalize_axis(n.integer_or("gather_axis", 0), rank);
    integer_list block(rank - normalize_axis(n.integer_or("quantize_axis", 1), rank), 1);
    block[0] = n.integer_or("block_size", 128);
    if (block[0] != 0 || !is_float(codes.type()))
        checked_block(block[0]);

    op::input_refs inputs{codes.get(), scales.get()};
    if (codes.type() == uint8_type) {
        const element_type type = code_type(n);
        std::vector<expr> dims = codes.dims();
        dims.back() = dims.back() * (8 / bit_width_of(type));
        inputs[0] = unpacked(n, codes, type, dims).get();
        inputs.push_back(
            (n.has_input(3) ? unpacked(n, input_term(n, 3), type, scales.dims()) : middle_code(n, type)).get());
    } else {
        n.ignore("bits");
        if (n.has_input(3))
            inputs.push_back(n.input(3));
    }
    const term table{n, n.add(make_op("dequantizelinear", {{"block", block}}), inputs)};

    // Unlike Gather, it gives zeros for an index that is out of range.
    const term indices = input_term(n, 1).to(int64_type);
    const expr& extent = table.dims()[gathered];
    const term within = clamp(indices, -extent, extent - 1);
    const term rows = table.gather(gathered, within);
    return where(equal(within, indices).placed_at(gathered, rows.dims().size()), rows, 0);
}

const importer_registration registered{
    {"com.microsoft.GatherBlockQuantized", import_gather_block_quantized},
    {"com.microsoft.MatMulBnb4", import_matmul_bnb4},
    {"com.microsoft.MatMulNBits", import_matmul_nbits},
};

} // namespace

term nbits_product(node& n, instruction_ref x, std::string_view columns, const nbits_inputs& at) {
    // It allows less precision, and does not ask for it.
    n.ignore("accuracy_level");
    const shape matrix{float_type, integer_list{n.required<std::int64_t>(columns), n.required<std::int64_t>("K")}};
    const term weights = nbits_weights(n, at, matrix.dims()[0], matrix.dims()[1]);
    const term y = matmul(n, x, transposed_matrices(n, weights.get()));
    return n.has_input(at.bias) ? y + term{n, n.input_of_rank(at.bias, 1)}.broadcast(y.dims()) : y;
}

} // namespace ingot::onnx
