#include "targets/gpu/warp_groups.hpp"

namespace ingot::gpu {

kernel::value swizzled_layout::offset(const kernel::value& line, const kernel::value& along) const {
    const int piece = 16 / static_cast<int>(size_of(type));
    const auto natural = [](const kernel::value& x) { return cast(x, uint32_type); };
    const kernel::value turn = natural(line) % 8 / (128 / line_bytes) * piece;
    const kernel::value panel = natural(along) / line_elements();
    return cast(panel * panel_elements() + natural(line) * line_elements() + (natural(along) % line_elements() ^ turn),
                int32_type);
}

element_type group_sum_type(element_type operand) { return is_float(operand) ? float_type : int32_type; }

bool has_group_product(element_type operand) {
    return operand == half_type || operand == bf16_type || operand == float_type || operand == int8_type ||
           operand == uint8_type || operand == fp8e4m3fn_type || operand == fp8e5m2_type;
}

} // namespace ingot::gpu
