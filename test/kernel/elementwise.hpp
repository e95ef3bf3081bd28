#pragma once

#include "src/runtime/device/shared_object.hpp"
#include "targets/kernel/compile.hpp"

#include <ingot/argument.hpp>

#include <bit>

/// Runs functions of the kernel language over lists of numbers, on the host.
namespace ingot::test {

using elementwise_body = std::function<kernel::values(const kernel::values&)>;

/// A host and a number of lanes.
struct vector_unit {
    kernel::machine machine;
    int lanes = 1;
};

/// Scalars and full vectors on this host. On x86, also vectors with no fused multiply-add and no half conversion.
inline std::vector<vector_unit> vector_units() {
    const kernel::machine& host = kernel::host_machine();
    std::vector<vector_unit> units{{host, 1}, {host, host.vector_bytes / 4}};
#ifdef __x86_64__
    units.push_back({{.processor = "x86-64-v2", .features = "+sse2,+sse4.2"}, 4});
#endif
    return units;
}

/// Each input has the same number of elements, which is a multiple of the lanes.
inline std::vector<argument> run_elementwise(const vector_unit& unit, const std::vector<argument>& inputs,
                                             const elementwise_body& body) {
    const shape& first = inputs.front().get_shape();
    kernel::function f(unit.machine, "elementwise");
    std::vector<std::uint64_t> addresses;
    const auto pass = [&](const argument& tensor, bool written) {
        addresses.push_back(std::bit_cast<std::uint64_t>(tensor.data()));
        return f.add_buffer_parameter(tensor.get_shape().type(), written);
    };
    std::vector<argument> outputs;
    f.loop(f.first_block(), f.end_block(), unit.lanes, [&](const kernel::value& i) {
        kernel::values loaded;
        for (const argument& input : inputs)
            loaded.push_back(pass(input, false).load(i, unit.lanes));
        for (const kernel::value& result : body(loaded))
            pass(outputs.emplace_back(first.with_type(result.type())), true).store(i, result);
    });
    const auto library = runtime::shared_object::from_bytes(kernel::compile(f).code);
    using entry = void (*)(const std::uint64_t*, std::int64_t, std::int64_t);
    library.get<entry>(f.name())(addresses.data(), 0, static_cast<std::int64_t>(first.elements()));
    return outputs;
}

/// The numbers in `type`, and zeros up to a multiple of any number of lanes.
template <class T>
argument padded_list(element_type type, std::vector<T> numbers) {
    numbers.resize((numbers.size() + 15) / 16 * 16);
    return argument::from_values(shape{type, {numbers.size()}}, numbers);
}

/// True if the body compiles for an NVIDIA and for an AMD chip, and calls no function there.
inline bool compiles_for_gpus(element_type type, const elementwise_body& body) {
    for (const kernel::machine& gpu : {kernel::machine{kernel::architecture::nvptx, "sm_80", "+ptx78"},
                                       kernel::machine{kernel::architecture::amdgpu, "gfx942", ""}}) {
        kernel::function f(gpu, "elementwise");
        f.set_threads(64);
        const kernel::buffer input = f.add_buffer_parameter(type, false);
        for (const kernel::value& result : body({input.load(0, 2), input.load(2, 2)}))
            f.add_buffer_parameter(result.type(), true).store(0, result);
        if (kernel::compile(f).code.find(".extern .func") != std::string::npos)
            return false;
    }
    return true;
}

} // namespace ingot::test
