// What ONNX Runtime finds when it loads the library: the devices, and a way to make a provider for one.

#include "src/provider/provider.hpp"

#include <algorithm>

namespace ingot::provider {
namespace {

class factory : public OrtEpFactory {
public:
    explicit factory(bool simulates) : OrtEpFactory{}, devices_(find_devices(simulates)) {
        ort_version_supported = ORT_API_VERSION;
        GetName = [](const OrtEpFactory*) noexcept { return provider_name; };
        GetVendor = [](const OrtEpFactory*) noexcept { return "Ingot"; };
        GetVendorId = [](const OrtEpFactory*) noexcept { return std::uint32_t{0}; };
        GetVersion = [](const OrtEpFactory*) noexcept { return INGOT_VERSION; };
        GetSupportedDevices = [](OrtEpFactory* self, const OrtHardwareDevice* const* known, std::size_t known_count,
                                 OrtEpDevice** offered, std::size_t most, std::size_t* count) noexcept {
            return as_status(
                [&] { *count = static_cast<factory*>(self)->offer({known, known_count}, {offered, most}); });
        };
        CreateEp = [](OrtEpFactory* self, const OrtHardwareDevice* const*, const OrtKeyValuePairs* const* metadata,
                      std::size_t count, const OrtSessionOptions* options, const OrtLogger* logger,
                      OrtEp** ep) noexcept {
            return as_status([&] {
                if (count != 1)
                    fail("a session takes one of Ingot's devices, not ", count);
                const offered_device& device = static_cast<factory*>(self)->named(metadata[0]);
                *ep = std::make_unique<execution_provider>(read_settings(device, options), logger).release();
            });
        };
        ReleaseEp = [](OrtEpFactory*, OrtEp* ep) noexcept { delete static_cast<execution_provider*>(ep); };
        CreateAllocator = [](OrtEpFactory* self, const OrtMemoryInfo* memory, const OrtKeyValuePairs*,
                             OrtAllocator** allocator) noexcept {
            return as_status([&] { *allocator = static_cast<factory*>(self)->allocator_for(memory); });
        };
        ReleaseAllocator = [](OrtEpFactory*, OrtAllocator*) noexcept {};
        CreateDataTransfer = [](OrtEpFactory* self, OrtDataTransferImpl** transfer) noexcept {
            return as_status([&] { *transfer = make_data_transfer(static_cast<factory*>(self)->devices_); });
        };
        IsStreamAware = [](const OrtEpFactory*) noexcept { return false; };
        CreateSyncStreamForDevice = [](OrtEpFactory*, const OrtMemoryDevice*, const OrtKeyValuePairs*,
                                       OrtSyncStreamImpl**) noexcept {
            return as_status([] { fail("it makes no streams; give yours as the option user_compute_stream"); });
        };
        for (const offered_device& device : devices_)
            if (device.is_gpu())
                allocators_.try_emplace(&device, device);
    }

private:
    /// ONNX Runtime finds GPUs in /sys, which a container may hide, and in another order than their drivers.
    const OrtHardwareDevice* hardware_for(const offered_device& gpu) {
        OrtHardwareDevice* made = nullptr;
        const Ort::KeyValuePairs metadata{{{"Description", gpu.description}}};
        const auto index = static_cast<std::uint32_t>(gpu.memory.GetDeviceId());
        const std::string vendor = gpu.name.starts_with("cuda")  ? "NVIDIA"
                                   : gpu.name.starts_with("hip") ? "AMD"
                                                                 : "Ingot";
        Ort::ThrowOnError(Ort::GetEpApi().CreateHardwareDevice(OrtHardwareDeviceType_GPU, gpu.vendor, index,
                                                               vendor.c_str(), metadata, &made));
        return hardware_.emplace_back(made, Ort::GetEpApi().ReleaseHardwareDevice).get();
    }

    std::size_t offer(std::span<const OrtHardwareDevice* const> known, std::span<OrtEpDevice*> offered) {
        const auto cpu = std::ranges::find(known, OrtHardwareDeviceType_CPU, Ort::GetApi().HardwareDevice_Type);
        std::size_t count = 0;
        for (const offered_device& device : devices_) {
            if (count == offered.size() || (!device.is_gpu() && cpu == known.end()))
                continue;
            Ort::ConstHardwareDevice hardware{device.is_gpu() ? hardware_for(device) : *cpu};
            const Ort::KeyValuePairs metadata{{{"device", device.name}, {"description", device.description}}};
            Ort::EpDevice made{*this, hardware, metadata.GetConst()};
            if (device.is_gpu())
                Ort::ThrowOnError(Ort::GetEpApi().EpDevice_AddAllocatorInfo(made, device.memory));
            offered[count++] = made.release();
        }
        return count;
    }

    const offered_device& named(const OrtKeyValuePairs* metadata) const {
        const std::string_view name = Ort::ConstKeyValuePairs{metadata}.GetValue("device");
        return *std::ranges::find(devices_, name, &offered_device::name);
    }

    OrtAllocator* allocator_for(const OrtMemoryInfo* memory) {
        for (auto& [device, allocator] : allocators_)
            if (device->holds(Ort::GetEpApi().MemoryInfo_GetMemoryDevice(memory)))
                return &allocator;
        fail("it has no allocator for that memory");
    }

    std::vector<offered_device> devices_;
    /// All sessions share them, since a tensor may outlive the session that made it.
    std::map<const offered_device*, gpu_allocator> allocators_;
    std::vector<std::shared_ptr<OrtHardwareDevice>> hardware_;
};

} // namespace
} // namespace ingot::provider

// NOLINTBEGIN(readability-identifier-naming): these are ONNX Runtime's names.
extern "C" OrtStatus* CreateEpFactories(const char* registered_name, const OrtApiBase* base,
                                        const OrtLogger* /*logger*/, OrtEpFactory** factories, std::size_t /*most*/,
                                        std::size_t* count) {
    const OrtApi* api = base->GetApi(ORT_API_VERSION);
    if (api == nullptr) {
        const std::string message = ingot::to_text("Ingot's provider needs ONNX Runtime 1.", ORT_API_VERSION,
                                                   " or later, and this is ", base->GetVersionString());
        return base->GetApi(1)->CreateStatus(ORT_EP_FAIL, message.c_str());
    }
    Ort::InitApi(api);
    return ingot::provider::as_status([&] {
        // That ending is how ONNX Runtime's users ask for devices that are not there.
        *factories = new ingot::provider::factory{std::string_view{registered_name}.ends_with(".virtual")};
        *count = 1;
    });
}

extern "C" OrtStatus* ReleaseEpFactory(OrtEpFactory* factory) {
    delete static_cast<ingot::provider::factory*>(factory);
    return nullptr;
}
// NOLINTEND(readability-identifier-naming)
