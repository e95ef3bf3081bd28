#pragma once

#include "src/runtime/device/shared_object.hpp"

#include <ingot/argument.hpp>

#include <optional>

/// The CUDA driver and the HIP runtime, as far as they mirror each other. Nothing here needs their headers: every
/// handle and device address is pointer-sized, every enumeration an int, and a status of 0 is success.
namespace ingot::runtime {

struct driver_library {
    device_kind vendor;
    shared_object object;
    /// The vendor's words for a status.
    std::string (*describe)(const shared_object& object, int status);
};

/// Throws an error that names the function and gives the vendor's reason.
[[noreturn]] void driver_failed(const driver_library& library, std::string_view function, int status);

/// A function of a driver.
template <class... Arguments>
class driver_call {
public:
    driver_call(const driver_library& library, const char* name)
        : library_(&library), name_(name), function_(library.object.get<int (*)(Arguments...)>(name)) {}
    driver_call(const driver_library& library, const char* cuda_name, const char* hip_name)
        : driver_call(library, library.vendor == device_kind::cuda ? cuda_name : hip_name) {}

    /// For a function that only later drivers have.
    static std::optional<driver_call> if_present(const driver_library& library, const char* name) {
        return library.object.find(name) == nullptr ? std::nullopt : std::optional{driver_call(library, name)};
    }

    void operator()(Arguments... arguments) const {
        if (const int status = attempt(arguments...); status != 0)
            driver_failed(*library_, name_, status);
    }

    /// Gives the status, and does not throw.
    int attempt(Arguments... arguments) const { return function_(arguments...); }

private:
    const driver_library* library_;
    const char* name_;
    int (*function_)(Arguments...);
};

using handle = void*;

/// The functions that take the same arguments in both.
struct driver_calls {
    const driver_library& in;

    driver_call<int*> count_devices{in, "cuDeviceGetCount", "hipGetDeviceCount"};
    driver_call<int*, int> get_device{in, "cuDeviceGet", "hipDeviceGet"};
    driver_call<char*, int, int> get_name{in, "cuDeviceGetName", "hipDeviceGetName"};
    driver_call<int*, int, int> get_attribute{in, "cuDeviceGetAttribute", "hipDeviceGetAttribute"};

    driver_call<void**, std::size_t> allocate{in, "cuMemAlloc_v2", "hipMalloc"};
    driver_call<void*> free{in, "cuMemFree_v2", "hipFree"};
    driver_call<void**, std::size_t, unsigned> allocate_host{in, "cuMemHostAlloc", "hipHostMalloc"};
    driver_call<void*> free_host{in, "cuMemFreeHost", "hipHostFree"};
    driver_call<void*, unsigned char, std::size_t, handle> fill{in, "cuMemsetD8Async", "hipMemsetD8Async"};

    driver_call<handle*, const void*> load_module{in, "cuModuleLoadData", "hipModuleLoadData"};
    driver_call<handle> unload_module{in, "cuModuleUnload", "hipModuleUnload"};
    driver_call<handle*, handle, const char*> get_function{in, "cuModuleGetFunction", "hipModuleGetFunction"};
    /// Function, grid, block, shared bytes, stream, parameters, extra.
    driver_call<handle, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, handle, void**, void**>
        launch{in, "cuLaunchKernel", "hipModuleLaunchKernel"};

    driver_call<handle*, unsigned> create_graph{in, "cuGraphCreate", "hipGraphCreate"};
    driver_call<handle> destroy_graph{in, "cuGraphDestroy", "hipGraphDestroy"};
    /// The last argument of these two points to the vendor's own description of a kernel node.
    driver_call<handle*, handle, const handle*, std::size_t, const void*> add_node{in, "cuGraphAddKernelNode_v2",
                                                                                   "hipGraphAddKernelNode"};
    driver_call<handle, handle, const void*> update_node{in, "cuGraphExecKernelNodeSetParams_v2",
                                                         "hipGraphExecKernelNodeSetParams"};
    driver_call<handle*, handle, unsigned long long> instantiate{in, "cuGraphInstantiateWithFlags",
                                                                 "hipGraphInstantiateWithFlags"};
    driver_call<handle> destroy_instance{in, "cuGraphExecDestroy", "hipGraphExecDestroy"};
    driver_call<handle, handle> replay{in, "cuGraphLaunch", "hipGraphLaunch"};

    driver_call<handle*, unsigned> create_stream{in, "cuStreamCreate", "hipStreamCreateWithFlags"};
    driver_call<handle> destroy_stream{in, "cuStreamDestroy_v2", "hipStreamDestroy"};
    driver_call<handle> wait_for_stream{in, "cuStreamSynchronize", "hipStreamSynchronize"};
    driver_call<handle, handle, unsigned> hold_stream{in, "cuStreamWaitEvent", "hipStreamWaitEvent"};
    driver_call<handle, int*, unsigned long long*> get_capture{in, "cuStreamGetCaptureInfo", "hipStreamGetCaptureInfo"};
    driver_call<int*> exchange_capture_mode{in, "cuThreadExchangeStreamCaptureMode",
                                            "hipThreadExchangeStreamCaptureMode"};

    driver_call<handle*, unsigned> create_event{in, "cuEventCreate", "hipEventCreateWithFlags"};
    driver_call<handle> destroy_event{in, "cuEventDestroy_v2", "hipEventDestroy"};
    driver_call<handle, handle> record_event{in, "cuEventRecord", "hipEventRecord"};
    driver_call<handle> wait_for_event{in, "cuEventSynchronize", "hipEventSynchronize"};
    driver_call<float*, handle, handle> elapsed_milliseconds{in, "cuEventElapsedTime", "hipEventElapsedTime"};
};

/// The numbers that are the same in both.
namespace driver_constants {
inline constexpr int out_of_memory = 2;
inline constexpr int no_device = 100;
inline constexpr unsigned host_memory_portable_and_mapped = 3;
inline constexpr unsigned event_without_timing = 2;
inline constexpr unsigned stream_non_blocking = 1;
/// The handle that stands for another stream on each thread.
inline constexpr std::uintptr_t stream_per_thread = 2;
inline constexpr int not_capturing = 0;
inline constexpr int relaxed_capture_mode = 2;
} // namespace driver_constants

} // namespace ingot::runtime
