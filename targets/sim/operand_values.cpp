#include "targets/sim/operand_values.hpp"

#include <map>

namespace ingot::sim {

operand_values::operand_values(element_type type)
    : bytes_(size_of(type)), table_(bytes_ > 2 ? 0 : std::size_t{1} << (8 * bytes_)) {
    for (std::size_t code = 0; code < table_.size(); ++code)
        table_[code] = static_cast<float>(read_real(type, &code));
}

const operand_values& operand_values::of(element_type type) {
    static const std::map<element_type, operand_values> all = [] {
        std::map<element_type, operand_values> made;
        for (const element_type each : {half_type, bf16_type, float_type, int8_type, uint8_type, fp8e4m3fn_type,
                                        fp8e5m2_type, fp8e4m3fnuz_type, fp8e5m2fnuz_type})
            made.emplace(each, operand_values(each));
        return made;
    }();
    return all.at(type);
}

} // namespace ingot::sim
