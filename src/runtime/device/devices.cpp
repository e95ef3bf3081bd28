#include "src/runtime/device/cpu/host_device.hpp"
#include "src/runtime/device/gpu/gpu_device.hpp"
#include "src/runtime/memory/tensors.hpp"
#include "src/runtime/runtime.hpp"

#include <ingot/device.hpp>
#include <ingot/error.hpp>

#include <mutex>

namespace ingot::runtime {
namespace {

struct device_registry {
    std::mutex mutex;
    std::map<std::string, device_opener> families = {
        {"cpu", open_cpu_device}, {"cuda", open_cuda_device}, {"hip", open_hip_device}};
    std::map<std::pair<std::string, int>, std::unique_ptr<device>> opened;
};

/// It is never destroyed, because tensors in static variables give their memory back to its devices.
device_registry& registry() {
    static auto* const instance = new device_registry;
    return *instance;
}

std::string family_of(device_kind kind) {
    if (kind == device_kind::cpu)
        return "cpu";
    return kind == device_kind::cuda ? "cuda" : "hip";
}

} // namespace

void device::encode(encoded_map& /*to*/, const tensor_map& /*map*/, tensor_map::numbers /*arguments*/) const {
    fail("a kernel takes a tensor map, which ", id(), " does not have");
}

void register_device_family(const std::string& family, device_opener open) {
    const std::scoped_lock lock(registry().mutex);
    registry().families[family] = open;
}

device& get_device(const std::string& family, int index) {
    device_registry& known = registry();
    const std::scoped_lock lock(known.mutex);
    const auto opener = known.families.find(family);
    if (opener == known.families.end())
        throw device_error("the runtime has no device for the target " + family + "; link the compiler's library too");
    std::unique_ptr<device>& found = known.opened[{family, index}];
    try {
        if (!found)
            found = opener->second(index);
    } catch (const error& reason) {
        throw device_error(reason.what());
    }
    return *found;
}

gpu_probe probe_gpu(std::string_view family, int index) {
    try {
        const auto* gpu = dynamic_cast<const gpu_device*>(&get_device(std::string(family), index));
        if (gpu == nullptr)
            fail(family, " is no family of GPUs");
        return {gpu->chip(), gpu->card_name()};
    } catch (const error& reason) {
        return {{}, reason.what()};
    }
}

} // namespace ingot::runtime

namespace ingot {

std::ostream& operator<<(std::ostream& out, const device_id& where) {
    if (where.kind == device_kind::cpu)
        return out << "cpu";
    return where.index < 0 ? out << "a GPU" : out << runtime::family_of(where.kind) << ':' << where.index;
}

argument allocate(const shape& s, device_id where) {
    return runtime::allocate_on(runtime::get_device(runtime::family_of(where.kind), where.index), s);
}

argument to_device(const argument& host, device_id where) {
    return runtime::upload(runtime::get_device(runtime::family_of(where.kind), where.index), host);
}

argument to_host(const argument& tensor) {
    if (tensor.on_host())
        return tensor.contiguous();
    if (tensor.device().index < 0)
        fail("a tensor from argument::from_device does not know its GPU; read it with session::to_host");
    const device_id where = tensor.device();
    return runtime::download(runtime::get_device(runtime::family_of(where.kind), where.index), tensor);
}

} // namespace ingot
