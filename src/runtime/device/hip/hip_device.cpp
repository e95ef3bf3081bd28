#include "src/runtime/device/gpu/gpu_device.hpp"

#include <ingot/error.hpp>

#include <cstdlib>

namespace ingot::runtime {
namespace {

/// hipMemcpyDefault: the addresses tell the direction.
constexpr int copy_either_way = 4;
/// hipDeviceAttributeMultiprocessorCount.
constexpr int multiprocessor_count = 63;

/// hipKernelNodeParams.
struct kernel_node {
    std::array<unsigned, 3> block;
    void** extra = nullptr;
    handle function;
    std::array<unsigned, 3> grid;
    void** parameters;
    unsigned shared_bytes;

    explicit kernel_node(const driver_launch& work)
        : block{work.threads, 1, 1}, function(work.function), grid(work.grid), parameters(work.parameters),
          shared_bytes(work.shared_bytes) {}
};
static_assert(sizeof(kernel_node) == 64);

std::string describe(const shared_object& runtime, int status) {
    return runtime.get<const char* (*)(int)>("hipGetErrorString")(status);
}

/// A process must hold only one runtime, and PyTorch's wheels bring their own, under any name that starts alike.
/// If it has none yet: the newest version first, wherever the loader looks and then in ROCm's folder.
std::vector<std::string> library_names() {
    if (std::optional<std::string> held = find_loaded_library("libamdhip64"))
        return {std::move(*held)};
    const char* rocm = std::getenv("ROCM_PATH");
    std::vector<std::string> names;
    for (const std::string& folder : {std::string(), to_text(rocm != nullptr ? rocm : "/opt/rocm", "/lib/")})
        for (const int version : {7, 6, 5})
            names.push_back(to_text(folder, "libamdhip64.so.", version));
    return names;
}

driver_library open_runtime() {
    driver_library library{device_kind::hip, shared_object::first_of(library_names()), describe};
    // With no GPU, this is the one call whose answer is the same in every version.
    int count = 0;
    if (driver_call<int*>(library, "hipGetDeviceCount").attempt(&count) == driver_constants::no_device)
        fail("the HIP runtime finds no device");
    return library;
}

/// `gcnArchName` of hipDeviceProp_t, without its features. The struct was laid out anew in HIP 6.
std::string read_chip(const driver_library& library, int index) {
    constexpr const char* since_hip_6 = "hipGetDevicePropertiesR0600";
    const bool is_new = library.object.find(since_hip_6) != nullptr;
    alignas(std::max_align_t) std::array<char, 4096> properties = {};
    driver_call<void*, int>(library, is_new ? since_hip_6 : "hipGetDeviceProperties")(properties.data(), index);
    const std::string name = properties.data() + (is_new ? 1160 : 396);
    return name.substr(0, name.find(':'));
}

class hip_device final : public gpu_device {
public:
    explicit hip_device(int index) : gpu_device(open_runtime(), index), chip_(read_chip(library(), index)) {}

    std::string chip() const override { return chip_; }
    int multiprocessors(const host_program& /*program*/) const override { return attribute(multiprocessor_count); }

private:
    std::uintptr_t enter() override {
        int previous = 0;
        get_current_(&previous);
        if (previous != id().index)
            set_current_(id().index);
        return static_cast<std::uintptr_t>(previous);
    }

    void leave(std::uintptr_t previous) noexcept override {
        if (static_cast<int>(previous) != id().index)
            set_current_.attempt(static_cast<int>(previous));
    }

    bool runs_code_for(const std::string& compiled_chip) const override { return compiled_chip == chip_; }
    std::string assemble(const kernel_binary& binary, const disk_cache& /*cache*/) override { return binary.code; }
    /// A launch may use all of the local data share without asking.
    void configure(handle /*function*/, const kernel_binary& /*binary*/) override {}

    /// The hardware counts threads, not blocks, in 32 bits.
    std::array<std::int64_t, 3> largest_grid(unsigned threads) const override {
        return {std::numeric_limits<std::uint32_t>::max() / threads, 65535, 65535};
    }

    void copy_async(void* to, const void* from, std::size_t bytes, handle stream) override {
        copy_(to, from, bytes, copy_either_way, stream);
    }

    node_description describe_node(const driver_launch& work) const override {
        return as_description(kernel_node(work));
    }

    /// Before 6.2 HIP has none, or destroys them with the graph while its instances could still run.
    bool has_user_objects() const override {
        constexpr int hip_6_2 = 60'200'000;
        int version = 0;
        driver_call<int*>(library(), "hipRuntimeGetVersion")(&version);
        return version >= hip_6_2;
    }

    driver_call<int*> get_current_{library(), "hipGetDevice"};
    driver_call<int> set_current_{library(), "hipSetDevice"};
    driver_call<void*, const void*, std::size_t, int, handle> copy_{library(), "hipMemcpyAsync"};
    std::string chip_;
};

} // namespace

std::unique_ptr<device> open_hip_device(int index) {
    try {
        return std::make_unique<hip_device>(index);
    } catch (const error& reason) {
        fail("no usable AMD GPU: ", reason.what());
    }
}

} // namespace ingot::runtime
