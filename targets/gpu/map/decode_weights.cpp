// The map that `store_decoded_weights` leaves. Decoding in pairs keeps it bound by memory.
#include "src/ops/views/stored_transpose.hpp"
#include "targets/codegen/arithmetic.hpp"
#include "targets/gpu/generators.hpp"
#include "targets/gpu/map/flat_walk.hpp"
#include "targets/gpu/tile/dequantizer.hpp"

namespace ingot::gpu {
namespace {

constexpr int lanes = 8;
constexpr int block_threads = 128;

expr generate(const chip& target, codegen::emitter& body, const dequantizer& decoder) {
    instruction_ref output = body.source().outputs().front();
    const auto decode = [&](const tensor_index& index) {
        const expr first_k = index[1] - codegen::index_values::lane(lanes);
        const kernel::values loaded = decoder.load(body, {{first_k, index[0]}}, lanes);
        body.define(output, {index}, codegen::widen(decoder.in_order(decoder.decode(loaded, lanes))));
    };
    body.code().set_threads(block_threads);
    return generate_walks(target, body, 0,
                          {{.dims = output->dims(),
                            .lanes = lanes,
                            .repeats = 4,
                            .compute = decode,
                            .store = [&](const tensor_index& index) { body.store(0, {index}); }}});
}

} // namespace

std::optional<codegen::kernel_plan> plan_decode_weights(const chip& target, const codegen::fused_kernel& source) {
    instruction_ref output = source.outputs().front();
    const auto* stored = output->get_operator().get_if<op::stored_transpose>();
    if (source.outputs().size() != 1 || stored == nullptr || stored->permutation != std::vector<std::int64_t>{1, 0} ||
        output->get_shape().dynamic() || output->get_shape().elements() == 0 || output->dims()[1] % lanes != 0)
        return std::nullopt;
    const std::optional<dequantizer> decoder = dequantizer::find(target.machine, output->input(0));
    if (!decoder || decoder->least_depth() > lanes)
        return std::nullopt;
    return codegen::kernel_plan{
        .generate = [&target, decoder](codegen::emitter& body) { return generate(target, body, *decoder); }};
}

} // namespace ingot::gpu
