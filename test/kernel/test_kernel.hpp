#pragma once

#include "src/runtime/device/device.hpp"
#include "targets/gpu/arch/chip.hpp"

#include <ingot/error.hpp>

#include <doctest/doctest.h>

namespace ingot::test {

// It hides the value of an attribute.
using kernel::value;

using numbers = std::vector<double>;

/// `f(0)` to `f(count - 1)`.
numbers tabulate(int count, const std::function<double(int)>& f);

/// Where a kernel runs.
struct place {
    std::string family;
    gpu::chip chip;

    std::string name() const { return family + ":" + chip.machine.processor; }
};

place on_host();
place simulated(std::string_view chip);
/// The simulator, once for each chip that has a description.
std::vector<place> all_simulated();
/// The NVIDIA card, once for each chip whose code it runs; empty without a card.
std::vector<place> all_on_nvidia_card();

/// A kernel together with the data that it runs on.
class test_kernel : public kernel::function {
public:
    explicit test_kernel(place where, int threads = 1);

    const gpu::primitives& hardware() const { return *where_.chip.hardware; }
    const gpu::tma_primitives& tma() const { return *where_.chip.tma; }
    const gpu::wgmma_primitives& wgmma() const { return *where_.chip.wgmma; }
    kernel::value thread() { return hardware().thread_index(*this); }
    void barrier() { hardware().barrier(*this); }

    kernel::buffer input(element_type type, const numbers& contents);
    /// It starts as `unwritten`, which is true in a bool.
    kernel::buffer output(element_type type, int count);
    static constexpr double unwritten = 99;
    /// A tensor map of a row-major input, or of an output if there are no contents. The innermost size comes first.
    kernel::buffer boxed(element_type type, const std::vector<int>& sizes, const std::vector<int>& box,
                         const numbers& contents = {});
    /// An int64 that the optimiser cannot see.
    kernel::value number(std::int64_t x);
    /// A vector that the optimiser cannot see.
    kernel::value loaded(element_type type, const numbers& lanes);

    /// Gives all outputs, one after another. `alter` may spoil the launch first.
    numbers run(std::int64_t blocks = 1,
                const std::function<void(runtime::kernel_binary&, runtime::launch&)>& alter = {});

private:
    struct written_buffer {
        element_type type;
        std::size_t argument;
    };

    kernel::buffer add_buffer(element_type type, const numbers& contents, bool written, bool is_boxed = false);

    place where_;
    runtime::device& device_;
    runtime::launch launch_;
    std::vector<std::shared_ptr<char>> memory_;
    std::vector<written_buffer> outputs_;
    std::vector<runtime::tensor_map> tensor_maps_;
};

} // namespace ingot::test

template <>
struct doctest::StringMaker<ingot::test::numbers> {
    static String convert(const ingot::test::numbers& all) { return ingot::to_text(all).c_str(); }
};

/// Checks that an expression throws an `ingot::error` whose message has this text in it.
#define CHECK_FAILS(expression, text) CHECK_THROWS_WITH_AS(expression, doctest::Contains(text), ingot::error)
