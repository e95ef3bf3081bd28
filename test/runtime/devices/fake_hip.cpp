#include "fake_gpu.hpp"

#define __HIP_PLATFORM_AMD__ // NOLINT(readability-identifier-naming)
#include <hip/hip_runtime_api.h>

#include <cstring>

// The header gives each of these functions C linkage, and checks its parameters.
// NOLINTBEGIN(readability-identifier-naming)
using namespace fake_gpu;

namespace {

hipError_t result(int status) { return static_cast<hipError_t>(status); }

launch_call read_node(const hipKernelNodeParams& node) {
    return {node.func, node.gridDim.x * node.gridDim.y * node.gridDim.z,
            node.blockDim.x * node.blockDim.y * node.blockDim.z, node.sharedMemBytes,
            node.extra == nullptr ? node.kernelParams : nullptr};
}

template <class T>
hipError_t give(T* to, T value) {
    *to = value;
    return hipSuccess;
}

} // namespace

const char* hipGetErrorString(hipError_t) { return "the stand-in refuses"; }
hipError_t hipRuntimeGetVersion(int* version) { return give(version, played().hip_version); }
hipError_t hipGetDeviceCount(int* count) { return give(count, devices); }
hipError_t hipDeviceGet(hipDevice_t* device, int index) { return give(device, index); }
hipError_t hipGetDevice(int* index) { return give(index, current_device()); }
hipError_t hipSetDevice(int index) { return give(&current_device(), index); }

hipError_t hipDeviceGetName(char* name, int bytes, hipDevice_t) {
    std::strncpy(name, "Stand-in", bytes);
    return hipSuccess;
}

hipError_t hipGetDeviceProperties(hipDeviceProp_t* properties, int device) {
    *properties = {};
    std::strncpy(properties->gcnArchName, played().cards.at(device).architecture, sizeof(properties->gcnArchName));
    return hipSuccess;
}

hipError_t hipDeviceGetAttribute(int* value, hipDeviceAttribute_t which, int device) {
    return which == hipDeviceAttributeMultiprocessorCount ? give(value, played().cards.at(device).multiprocessors)
                                                          : result(invalid_value);
}

hipError_t hipMalloc(void** memory, size_t bytes) { return result(allocate(memory, bytes, false)); }
hipError_t hipFree(void* memory) { return result(release(memory)); }
hipError_t hipHostFree(void* memory) { return result(release(memory)); }

hipError_t hipHostMalloc(void** memory, size_t bytes, unsigned flags) {
    return result(allocate(memory, bytes, flags == (hipHostMallocMapped | hipHostMallocPortable)));
}

hipError_t hipMemcpyAsync(void* to, const void* from, size_t bytes, hipMemcpyKind kind, hipStream_t queue) {
    return result(kind == hipMemcpyDefault ? copy(to, from, bytes, queue) : invalid_value);
}

hipError_t hipMemsetD8Async(hipDeviceptr_t to, unsigned char byte, size_t bytes, hipStream_t) {
    return result(fill(to, byte, bytes));
}

hipError_t hipModuleLoadData(hipModule_t* loaded, const void* image) { return result(load_module(out(loaded), image)); }
hipError_t hipModuleUnload(hipModule_t) { return result(unload_module()); }

hipError_t hipModuleGetFunction(hipFunction_t* function, hipModule_t loaded, const char* name) {
    return result(get_function(out(function), loaded, name));
}

hipError_t hipModuleLaunchKernel(hipFunction_t function, unsigned x, unsigned y, unsigned z, unsigned threads, unsigned,
                                 unsigned, unsigned shared_bytes, hipStream_t queue, void** parameters, void**) {
    return result(launch({function, x * y * z, threads, shared_bytes, parameters}, queue));
}

hipError_t hipGraphCreate(hipGraph_t* graph, unsigned) { return result(create_graph(out(graph))); }
hipError_t hipGraphDestroy(hipGraph_t graph) { return result(destroy_graph(graph)); }
hipError_t hipGraphExecDestroy(hipGraphExec_t instance) { return result(destroy_graph(instance)); }
hipError_t hipGraphLaunch(hipGraphExec_t instance, hipStream_t queue) { return result(replay(instance, queue)); }

hipError_t hipGraphAddKernelNode(hipGraphNode_t* node, hipGraph_t graph, const hipGraphNode_t* after, size_t count,
                                 const hipKernelNodeParams* work) {
    return result(add_node(out(node), graph, reinterpret_cast<const void* const*>(after), count, read_node(*work)));
}

hipError_t hipGraphInstantiateWithFlags(hipGraphExec_t* instance, hipGraph_t graph, unsigned long long) {
    return result(instantiate(out(instance), graph));
}

hipError_t hipGraphExecKernelNodeSetParams(hipGraphExec_t instance, hipGraphNode_t node,
                                           const hipKernelNodeParams* work) {
    return result(update_node(instance, node, read_node(*work)));
}

hipError_t hipStreamGetCaptureInfo(hipStream_t queue, hipStreamCaptureStatus* state, unsigned long long* id) {
    return result(get_capture(queue, reinterpret_cast<int*>(state), id));
}

hipError_t hipThreadExchangeStreamCaptureMode(hipStreamCaptureMode* mode) {
    static_assert(hipStreamCaptureModeRelaxed == 2 && hipErrorOutOfMemory == 2 && hipEventDisableTiming == 2);
    return result(exchange_capture_mode(reinterpret_cast<int*>(mode)));
}

hipError_t hipStreamGetCaptureInfo_v2(hipStream_t queue, hipStreamCaptureStatus* state, unsigned long long* id,
                                      hipGraph_t* graph, const hipGraphNode_t**, size_t*) {
    static_assert(hipStreamCaptureStatusActive == 1 && hipStreamNonBlocking == 1);
    return result(get_capture(queue, reinterpret_cast<int*>(state), id, out(graph)));
}

// Older headers do not declare these.
using hipUserObject_t = struct hipUserObject*;

extern "C" hipError_t hipLaunchHostFunc(hipStream_t queue, hipHostFn_t function, void* data) {
    return result(call_on_host(queue, function, data));
}

extern "C" hipError_t hipUserObjectCreate(hipUserObject_t* object, void* pointer, hipHostFn_t destroy,
                                          unsigned references, unsigned flags) {
    return result(create_user_object(out(object), pointer, destroy, references, flags));
}

extern "C" hipError_t hipGraphRetainUserObject(hipGraph_t graph, hipUserObject_t object, unsigned references,
                                               unsigned flags) {
    return result(retain_in_graph(graph, object, references, flags));
}

extern "C" hipError_t hipUserObjectRelease(hipUserObject_t object, unsigned) {
    return result(release_user_object(object));
}

hipError_t hipStreamCreateWithFlags(hipStream_t* queue, unsigned flags) {
    return result(create_stream(out(queue), flags));
}
hipError_t hipStreamDestroy(hipStream_t queue) { return result(destroy_stream(queue)); }
hipError_t hipStreamSynchronize(hipStream_t) { return result(wait_on_host()); }
hipError_t hipStreamWaitEvent(hipStream_t queue, hipEvent_t event, unsigned) {
    return result(touch_stream_of(event) | hold_stream(queue, event));
}
hipError_t hipEventCreateWithFlags(hipEvent_t* event, unsigned) { return result(create_event(out(event))); }
hipError_t hipEventDestroy(hipEvent_t event) {
    const int touched = touch_stream_of(event);
    return result(touched | destroy_event(event));
}
hipError_t hipEventRecord(hipEvent_t event, hipStream_t queue) { return result(record_event(event, queue)); }
hipError_t hipEventSynchronize(hipEvent_t event) { return result(touch_stream_of(event) | wait_on_host()); }
hipError_t hipEventElapsedTime(float* ms, hipEvent_t start, hipEvent_t stop) {
    return result(elapsed(ms, start, stop));
}
// NOLINTEND(readability-identifier-naming)
