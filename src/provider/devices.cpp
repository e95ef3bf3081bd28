#include "src/provider/devices.hpp"

#include "src/runtime/runtime.hpp"

#include <ingot/target.hpp>
#include <ingot/warning.hpp>

#include <algorithm>

namespace ingot::provider {
namespace {

constexpr std::uint32_t nvidia = 0x10de;
constexpr std::uint32_t amd = 0x1002;
/// PCI gives this number to no vendor.
constexpr std::uint32_t no_vendor = 0xffff;

offered_device as_gpu(std::string name, std::string description, std::uint32_t vendor, int index,
                      runtime::device& device) {
    Ort::MemoryInfo memory{
        "Ingot", OrtMemoryInfoDeviceType_GPU, vendor, static_cast<std::uint32_t>(index), OrtDeviceMemoryType_DEFAULT,
        0,       OrtDeviceAllocator};
    return {std::move(name), std::move(description), vendor, &device, std::move(memory)};
}

class data_transfer : public OrtDataTransferImpl {
public:
    explicit data_transfer(const std::vector<offered_device>& devices) : OrtDataTransferImpl{}, devices_(&devices) {
        ort_version_supported = ORT_API_VERSION;
        Release = [](OrtDataTransferImpl* self) noexcept { delete static_cast<data_transfer*>(self); };
        CanCopy = [](const OrtDataTransferImpl* self, const OrtMemoryDevice* from, const OrtMemoryDevice* to) noexcept {
            return static_cast<const data_transfer*>(self)->copier(from, to) != nullptr;
        };
        CopyTensors = [](OrtDataTransferImpl* self, const OrtValue** from, OrtValue** to, OrtSyncStream** streams,
                         std::size_t count) noexcept {
            return as_status([&] {
                for (std::size_t i = 0; i < count; ++i)
                    static_cast<data_transfer*>(self)->copy(from[i], to[i], streams != nullptr ? streams[i] : nullptr);
            });
        };
    }

private:
    runtime::device* copier(const OrtMemoryDevice* from, const OrtMemoryDevice* to) const {
        for (const offered_device& gpu : *devices_) {
            const auto reaches = [&](const OrtMemoryDevice* place) {
                return gpu.holds(place) ||
                       Ort::GetEpApi().MemoryDevice_GetDeviceType(place) == OrtMemoryInfoDeviceType_CPU;
            };
            if ((gpu.holds(from) || gpu.holds(to)) && reaches(from) && reaches(to))
                return gpu.device;
        }
        return nullptr;
    }

    /// A stream is another provider's, on the same GPU.
    void copy(const OrtValue* from, OrtValue* to, OrtSyncStream* on) const {
        const OrtEpApi& api = Ort::GetEpApi();
        runtime::device* device = copier(api.Value_GetMemoryDevice(from), api.Value_GetMemoryDevice(to));
        if (device == nullptr)
            fail("it cannot copy between those two devices");
        void* stream = on != nullptr ? Ort::GetApi().SyncStream_GetHandle(on) : nullptr;
        const Ort::ConstValue source{from};
        device->copy(Ort::UnownedValue{to}.GetTensorMutableRawData(), source.GetTensorRawData(),
                     source.GetTensorSizeInBytes(), stream);
        device->wait(stream);
    }

    const std::vector<offered_device>* devices_;
};

} // namespace

bool offered_device::holds(const OrtMemoryDevice* place) const {
    const OrtEpApi& api = Ort::GetEpApi();
    return is_gpu() && api.MemoryDevice_AreEqual(api.MemoryInfo_GetMemoryDevice(memory), place);
}

std::vector<offered_device> find_devices(bool simulated) {
    std::vector<offered_device> found;
    for (const auto& [family, vendor] : {std::pair{"cuda", nvidia}, {"hip", amd}}) {
        for (int index = 0;; ++index) {
            const runtime::gpu_probe gpu = runtime::probe_gpu(family, index);
            if (gpu.chip.empty())
                break;
            const std::string name = to_text(family, ':', index);
            try {
                make_target(name);
                found.push_back(as_gpu(name, gpu.description, vendor, index, runtime::get_device(family, index)));
            } catch (const error& reason) {
                warn(to_text("ONNX Runtime is not offered ", name, ": ", reason.what()));
            }
        }
    }
    if (simulated)
        for (const auto& [index, twin] : {std::pair{0, "sim:sm_90a"}, {1, "sim:gfx942"}})
            found.push_back(as_gpu(twin, "a simulated GPU", no_vendor, index, runtime::get_device("sim", 0)));
    // The GPUs come first, as the better choice, and since ONNX Runtime has room for only so many.
    found.push_back({.name = "cpu", .description = "the CPU", .device = &runtime::get_device("cpu", 0)});
    return found;
}

gpu_allocator::gpu_allocator(const offered_device& gpu) : OrtAllocator{}, gpu_(&gpu) {
    version = ORT_API_VERSION;
    // An exception from here would pass through ONNX Runtime's C interface, so a failure is a null pointer.
    Alloc = [](OrtAllocator* self, std::size_t bytes) -> void* {
        try {
            return static_cast<gpu_allocator*>(self)->allocate(bytes);
        } catch (const error& reason) {
            warn(reason.what());
            return nullptr;
        }
    };
    Reserve = Alloc;
    Free = [](OrtAllocator* self, void* address) { static_cast<gpu_allocator*>(self)->free(address); };
    Info = [](const OrtAllocator* self) -> const OrtMemoryInfo* {
        return static_cast<const gpu_allocator*>(self)->gpu_->memory;
    };
}

void* gpu_allocator::allocate(std::size_t bytes) {
    const std::scoped_lock lock(mutex_);
    block taken{bytes};
    if (const auto found = std::ranges::find(spare_, bytes, &block::bytes); found != spare_.end()) {
        taken = std::move(*found);
        spare_.erase(found);
        spare_bytes_ -= bytes;
    } else {
        try {
            taken.memory = gpu_->device->allocate(bytes);
        } catch (const out_of_memory&) {
            spare_.clear();
            spare_bytes_ = 0;
            taken.memory = gpu_->device->allocate(bytes);
        }
    }
    void* address = taken.memory.get();
    in_use_.emplace(address, std::move(taken));
    return address;
}

void gpu_allocator::free(void* address) {
    constexpr std::size_t most_blocks = 256;
    constexpr std::size_t most_bytes = 256 << 20;
    const std::scoped_lock lock(mutex_);
    auto entry = in_use_.extract(address);
    if (entry.empty())
        return;
    spare_bytes_ += entry.mapped().bytes;
    spare_.push_front(std::move(entry.mapped()));
    while (spare_.size() > most_blocks || spare_bytes_ > most_bytes) {
        spare_bytes_ -= spare_.back().bytes;
        spare_.pop_back();
    }
}

OrtDataTransferImpl* make_data_transfer(const std::vector<offered_device>& devices) {
    return new data_transfer{devices};
}

} // namespace ingot::provider
