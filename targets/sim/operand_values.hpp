#pragma once

#include <ingot/element_type.hpp>

#include <bit>
#include <cstdint>
#include <cstring>
#include <vector>

namespace ingot::sim {

/// Reads the elements of a matrix instruction's operand. A float32 is taken as TF32, without its lowest 13 bits.
class operand_values {
public:
    static const operand_values& of(element_type type);

    std::size_t bytes() const { return bytes_; }

    float operator()(const void* element) const {
        std::uint32_t code = 0;
        std::memcpy(&code, element, bytes_);
        return table_.empty() ? std::bit_cast<float>(code & 0xFFFFE000U) : table_[code];
    }

private:
    explicit operand_values(element_type type);

    std::size_t bytes_;
    /// The value of each code of up to 16 bits.
    std::vector<float> table_;
};

inline void add_product(float& sum, float product) { sum += product; }
inline void add_product(double& sum, double product) { sum += product; }
/// Integers wrap. The product of two bytes is exact in a float.
inline void add_product(std::uint32_t& sum, float product) {
    sum += static_cast<std::uint32_t>(static_cast<std::int32_t>(product));
}

} // namespace ingot::sim
