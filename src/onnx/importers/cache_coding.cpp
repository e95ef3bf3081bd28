#include "src/onnx/importers/cache_coding.hpp"

#include "src/ops/quantization.hpp"

namespace ingot::onnx {

cache_coding::cache_coding(node& n, std::string_view attribute, std::size_t scale, instruction_ref rows,
                           element_type stored)
    : node_(&n), given_(rows->type()), stored_(stored) {
    const std::string kind = n.choice(attribute, {"NONE", "PER_TENSOR", "PER_CHANNEL"});
    const bool has_codes = stored == int8_type || stored == uint8_type || stored == fp8e4m3fn_type;
    if (kind == "NONE" ? stored != given_ : !has_codes)
        fail("'", attribute, "' is '", kind, "', which does not suit a cache of ", stored);
    if (kind == "PER_TENSOR")
        scale_ = real_input(n, scale).reshaped({});
    else if (kind == "PER_CHANNEL")
        scale_ = real_input(n, scale).reshaped({rows->dims()[1], 1, rows->dims()[3]});
}

instruction_ref cache_coding::encoded(instruction_ref rows) const {
    if (!scale_)
        return rows;
    const term x = term{*node_, rows}.to(scale_->type()) / *scale_;
    if (stored_ == fp8e4m3fn_type)
        return clamp(x, -format_of(stored_).largest, format_of(stored_).largest).to(stored_).get();
    if (stored_ == int8_type)
        return clamp(nearbyint(x), -128, 127).to(stored_).get();
    std::vector<expr> bytes = x.dims();
    bytes[3] = bytes[3] / 2;
    const term pairs = (clamp(nearbyint(x), -8, 7) + 8).reshaped({bytes[0], bytes[1], bytes[2], bytes[3], 2});
    return (pairs.slice(4, 0, 1) + pairs.slice(4, 1, 2) * 16).to(stored_).reshaped(bytes).get();
}

instruction_ref cache_coding::decoded(instruction_ref cache) const {
    if (!scale_)
        return cache;
    const term codes{*node_, cache};
    const term x =
        stored_ == uint8_type ? codes.then(op::unpack{uint4_type}).to(scale_->type()) - 8 : codes.to(scale_->type());
    return (x * *scale_).to(given_).get();
}

} // namespace ingot::onnx
