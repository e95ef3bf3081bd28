#include "src/runtime/device/cpu/host_device.hpp"
#include "src/runtime/device/cpu/parallel.hpp"
#include "src/runtime/device/shared_object.hpp"

#include <ingot/error.hpp>

namespace ingot::runtime {
namespace {

class cpu_kernel final : public host_kernel {
public:
    explicit cpu_kernel(const kernel_binary& binary)
        : library_(shared_object::from_bytes(binary.code)), entry_(library_.get<entry_point>(binary.entry)) {}

    void run(const launch& work) const override {
        parallel_long_ranges(work.grid[0],
                             [&](std::int64_t begin, std::int64_t end) { entry_(work.arguments.data(), begin, end); });
    }

private:
    using entry_point = void (*)(const std::uint64_t*, std::int64_t, std::int64_t);

    shared_object library_;
    entry_point entry_;
};

class cpu_device final : public host_device {
public:
    std::unique_ptr<loaded_kernel> load(const host_program& /*program*/, const kernel_binary& binary) override {
        return std::make_unique<cpu_kernel>(binary);
    }
};

} // namespace

std::unique_ptr<device> open_cpu_device(int index) {
    if (index != 0)
        fail("there is no cpu device ", index, ": the host is device 0");
    return std::make_unique<cpu_device>();
}

} // namespace ingot::runtime
