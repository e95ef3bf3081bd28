#include "src/capi/runtime/handles.hpp"

#include <algorithm>
#include <array>

namespace ingot::capi {
namespace {

static_assert(INGOT_MAX_RANK == shape::max_rank);

using type_pair = std::pair<ingot_type, element_type>;
constexpr auto types = std::to_array<type_pair>({
    {INGOT_TYPE_FLOAT, float_type},
    {INGOT_TYPE_UINT8, uint8_type},
    {INGOT_TYPE_INT8, int8_type},
    {INGOT_TYPE_UINT16, uint16_type},
    {INGOT_TYPE_INT16, int16_type},
    {INGOT_TYPE_INT32, int32_type},
    {INGOT_TYPE_INT64, int64_type},
    {INGOT_TYPE_BOOL, bool_type},
    {INGOT_TYPE_HALF, half_type},
    {INGOT_TYPE_DOUBLE, double_type},
    {INGOT_TYPE_UINT32, uint32_type},
    {INGOT_TYPE_UINT64, uint64_type},
    {INGOT_TYPE_BF16, bf16_type},
    {INGOT_TYPE_FP8E4M3FN, fp8e4m3fn_type},
    {INGOT_TYPE_FP8E4M3FNUZ, fp8e4m3fnuz_type},
    {INGOT_TYPE_FP8E5M2, fp8e5m2_type},
    {INGOT_TYPE_FP8E5M2FNUZ, fp8e5m2fnuz_type},
    {INGOT_TYPE_UINT4, uint4_type},
    {INGOT_TYPE_INT4, int4_type},
    {INGOT_TYPE_FP4E2M1, fp4e2m1_type},
    {INGOT_TYPE_FP8E8M0, fp8e8m0_type},
    {INGOT_TYPE_UINT2, uint2_type},
    {INGOT_TYPE_INT2, int2_type},
    {INGOT_TYPE_FP6E2M3, fp6e2m3_type},
    {INGOT_TYPE_FP6E3M2, fp6e3m2_type},
});
static_assert(types.size() == tuple_type, "each element type needs a number in ingot.h");

thread_local std::string last_message;

ingot_status report(ingot_status status, const char* message) noexcept {
    try {
        last_message = message;
    } catch (const std::bad_alloc&) {
        last_message.clear();
    }
    return status;
}

} // namespace

ingot_status status_of_exception() noexcept {
    try {
        throw;
    } catch (const invalid_argument& reason) {
        return report(INGOT_INVALID_ARGUMENT, reason.what());
    } catch (const out_of_memory& reason) {
        return report(INGOT_OUT_OF_MEMORY, reason.what());
    } catch (const std::bad_alloc&) {
        return report(INGOT_OUT_OF_MEMORY, "out of memory");
    } catch (const file_error& reason) {
        return report(INGOT_FILE_ERROR, reason.what());
    } catch (const device_error& reason) {
        return report(INGOT_DEVICE_ERROR, reason.what());
    } catch (const std::exception& reason) {
        return report(INGOT_ERROR, reason.what());
    } catch (...) {
        return report(INGOT_ERROR, "an unknown exception");
    }
}

element_type from_c(ingot_type type) {
    const auto* found = std::ranges::find(types, type, &type_pair::first);
    if (found == types.end())
        throw invalid_argument(to_text("there is no element type ", static_cast<int>(type)));
    return found->second;
}

shape from_c(const ingot_shape* s) {
    if (required(s, "shape")->rank > INGOT_MAX_RANK)
        throw invalid_argument(to_text("a shape has at most ", INGOT_MAX_RANK, " dimensions, not ", s->rank));
    const std::vector<std::int64_t> dims(s->dims, s->dims + s->rank);
    if (std::ranges::any_of(dims, [](std::int64_t size) { return size < 0; }))
        throw invalid_argument(to_text("a tensor needs all of its sizes, and was given ", dims));
    return {from_c(s->type), dims};
}

parameter_map from_c(const ingot_input* inputs, std::size_t count) {
    parameter_map named;
    for (const auto& [name, tensor] : list_of(inputs, count, "inputs"))
        if (!named.emplace(required(name, "an input's name"), tensor != nullptr ? tensor->held : argument::none())
                 .second)
            throw invalid_argument(to_text("the input '", name, "' is given more than once"));
    return named;
}

ingot_shape to_c(const shape& s) {
    if (s.type() == tuple_type)
        throw invalid_argument("a sequence has no shape of its own; ask for its items");
    ingot_shape result{std::ranges::find(types, s.type(), &type_pair::second)->first, s.ndim(), {}};
    std::ranges::transform(s.dims(), result.dims,
                           [](const expr& dim) { return dim.is_constant() ? dim.constant() : -1; });
    return result;
}

} // namespace ingot::capi

const char* ingot_last_error() { return ingot::capi::last_message.c_str(); }
const char* ingot_version() { return INGOT_VERSION; }
