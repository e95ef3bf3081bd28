#pragma once

#include <ingot/own_kernel.hpp>

namespace ingot::codegen {

/// The launch that goes ahead of a kernel whose atomics start from zeros.
struct clear_buffer {
    static constexpr std::string_view name = "clear";
    element_type type = uint32_type;
    expr count;

    static auto reflect(auto& self) { return fields(field("type", self.type), field("count", self.count)); }
    shape compute_shape(const input_shapes& /*inputs*/) const { return {type, std::vector{count}}; }

    void generate(kernel_builder& k) const {
        const auto size = static_cast<int>(size_of(type));
        k.for_each_vector(count, 16 / size, [&](const kernel::value& first, int lanes) {
            k.output().store(first, k.code().zero(type, lanes), {lanes * size});
        });
    }
};

} // namespace ingot::codegen
