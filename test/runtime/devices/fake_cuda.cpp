#include "fake_gpu.hpp"

#include <cuda.h>

#include <array>
#include <cstring>

// The header gives each of these functions C linkage and its versioned name, and checks its parameters.
// NOLINTBEGIN(readability-identifier-naming)
using namespace fake_gpu;

namespace {

std::array<char, devices> contexts;

struct link_state {
    std::string image;
    char* log = nullptr;
    std::size_t log_bytes = 0;
};

CUresult result(int status) { return static_cast<CUresult>(status); }
void* host(CUdeviceptr address) { return reinterpret_cast<void*>(address); }
CUcontext context_of(int device) { return device < 0 ? nullptr : reinterpret_cast<CUcontext>(&contexts.at(device)); }

launch_call read_node(const CUDA_KERNEL_NODE_PARAMS& node) {
    const bool is_plain = node.extra == nullptr && node.kern == nullptr && node.ctx == nullptr;
    return {node.func, node.gridDimX * node.gridDimY * node.gridDimZ, node.blockDimX * node.blockDimY * node.blockDimZ,
            node.sharedMemBytes, is_plain ? node.kernelParams : nullptr};
}

template <class T>
CUresult give(T* to, std::type_identity_t<T> value) {
    *to = value;
    return CUDA_SUCCESS;
}

} // namespace

CUresult cuInit(unsigned) { return CUDA_SUCCESS; }
CUresult cuGetErrorString(CUresult, const char** text) { return give(text, "the stand-in refuses"); }
CUresult cuDeviceGetCount(int* count) { return give(count, devices); }
CUresult cuDeviceGet(CUdevice* device, int index) { return give(device, index); }
CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) { return give(context, context_of(device)); }
CUresult cuCtxGetCurrent(CUcontext* context) { return give(context, context_of(current_device())); }

CUresult cuCtxSetCurrent(CUcontext context) {
    return give(&current_device(), context == nullptr ? -1 : reinterpret_cast<char*>(context) - contexts.data());
}

CUresult cuDeviceGetName(char* name, int bytes, CUdevice) {
    std::strncpy(name, "Stand-in", bytes);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute which, CUdevice device) {
    const card& asked = played().cards.at(device);
    if (which == CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)
        return give(value, asked.multiprocessors);
    if (which == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)
        return give(value, asked.capability / 10);
    if (which == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)
        return give(value, asked.capability % 10);
    return which == CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN ? give(value, 232448) : result(invalid_value);
}

CUresult cuMemAlloc(CUdeviceptr* memory, size_t bytes) { return result(allocate(out(memory), bytes, false)); }
CUresult cuMemFree(CUdeviceptr memory) { return result(release(host(memory))); }
CUresult cuMemFreeHost(void* memory) { return result(release(memory)); }

CUresult cuMemHostAlloc(void** memory, size_t bytes, unsigned flags) {
    return result(allocate(memory, bytes, flags == (CU_MEMHOSTALLOC_DEVICEMAP | CU_MEMHOSTALLOC_PORTABLE)));
}

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream queue) {
    return result(copy(host(to), host(from), bytes, queue));
}

CUresult cuLaunchHostFunc(CUstream queue, CUhostFn function, void* data) {
    return result(call_on_host(queue, function, data));
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char byte, size_t bytes, CUstream) {
    return result(fill(host(to), byte, bytes));
}

CUresult cuLinkCreate(unsigned count, CUjit_option* options, void** values, CUlinkState* state) {
    if (count != 2 || options[0] != CU_JIT_ERROR_LOG_BUFFER || options[1] != CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES)
        return result(invalid_value);
    return give(out(state), new link_state{{}, static_cast<char*>(values[0]), reinterpret_cast<size_t>(values[1])});
}

CUresult cuLinkAddData(CUlinkState state, CUjitInputType type, void* text, size_t bytes, const char* name, unsigned,
                       CUjit_option*, void**) {
    auto& link = *reinterpret_cast<link_state*>(state);
    link.image.assign(static_cast<char*>(text), bytes);
    const bool has_entry = link.image.find(std::string(".entry ") + name) != std::string::npos;
    if (type == CU_JIT_INPUT_PTX && (has_entry || link.image == std::string(name) + '\0'))
        return CUDA_SUCCESS;
    std::strncpy(link.log, "line 1: syntax error", link.log_bytes);
    return CUDA_ERROR_INVALID_PTX;
}

CUresult cuLinkComplete(CUlinkState state, void** image, size_t* bytes) {
    *image = reinterpret_cast<link_state*>(state)->image.data();
    return give(bytes, reinterpret_cast<link_state*>(state)->image.size());
}

CUresult cuLinkDestroy(CUlinkState state) {
    delete reinterpret_cast<link_state*>(state);
    return CUDA_SUCCESS;
}

CUresult cuModuleLoadData(CUmodule* loaded, const void* image) { return result(load_module(out(loaded), image)); }
CUresult cuModuleUnload(CUmodule) { return result(unload_module()); }

CUresult cuModuleGetFunction(CUfunction* function, CUmodule loaded, const char* name) {
    return result(get_function(out(function), loaded, name));
}

CUresult cuFuncSetAttribute(CUfunction, CUfunction_attribute which, int setting) {
    if (which == CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED)
        counts().large_clusters += setting;
    else if (which != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES)
        return result(invalid_value);
    return CUDA_SUCCESS;
}

CUresult cuOccupancyMaxActiveClusters(int* clusters, CUfunction, const CUlaunchConfig* config) {
    static_assert(CUDA_ERROR_INVALID_CLUSTER_SIZE == 912);
    if (config->numAttrs != 1 || config->attrs->id != CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION)
        return result(invalid_value);
    const auto& size = config->attrs->value.clusterDim;
    const unsigned blocks = size.x * size.y * size.z;
    if (blocks == 0 || blocks > 16 || config->gridDimX % blocks != 0)
        return CUDA_ERROR_INVALID_CLUSTER_SIZE;
    const card& current = played().cards.at(current_device());
    return give(clusters, blocks <= current.cluster_blocks ? current.multiprocessors / blocks : 0);
}

CUresult cuLaunchKernel(CUfunction function, unsigned x, unsigned y, unsigned z, unsigned threads, unsigned, unsigned,
                        unsigned shared_bytes, CUstream queue, void** parameters, void**) {
    return result(launch({function, x * y * z, threads, shared_bytes, parameters}, queue));
}

CUresult cuLaunchKernelEx(const CUlaunchConfig* config, CUfunction function, void** parameters, void** extra) {
    if (config->numAttrs != 1 || config->attrs->id != CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION)
        return result(invalid_value);
    counts().early_starts += config->attrs->value.programmaticStreamSerializationAllowed;
    return cuLaunchKernel(function, config->gridDimX, config->gridDimY, config->gridDimZ, config->blockDimX,
                          config->blockDimY, config->blockDimZ, config->sharedMemBytes, config->hStream, parameters,
                          extra);
}

/// The stand-in's kernels take no tensor maps.
CUresult cuTensorMapEncodeTiled(CUtensorMap*, CUtensorMapDataType, cuuint32_t, void*, const cuuint64_t*,
                                const cuuint64_t*, const cuuint32_t*, const cuuint32_t*, CUtensorMapInterleave,
                                CUtensorMapSwizzle, CUtensorMapL2promotion, CUtensorMapFloatOOBfill) {
    static_assert(CU_TENSOR_MAP_DATA_TYPE_UINT8 == 0 && CU_TENSOR_MAP_DATA_TYPE_UINT32 == 2 &&
                  CU_TENSOR_MAP_DATA_TYPE_TFLOAT32 == 11 && CU_TENSOR_MAP_SWIZZLE_32B == 1 &&
                  CU_TENSOR_MAP_SWIZZLE_128B == 3 && CU_TENSOR_MAP_L2_PROMOTION_L2_128B == 2 &&
                  sizeof(CUtensorMap) == 128);
    return result(invalid_value);
}

CUresult cuGraphCreate(CUgraph* graph, unsigned) { return result(create_graph(out(graph))); }
CUresult cuGraphDestroy(CUgraph graph) { return result(destroy_graph(graph)); }
CUresult cuGraphExecDestroy(CUgraphExec instance) { return result(destroy_graph(instance)); }
CUresult cuGraphLaunch(CUgraphExec instance, CUstream queue) { return result(replay(instance, queue)); }

CUresult cuGraphAddKernelNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* after, size_t count,
                              const CUDA_KERNEL_NODE_PARAMS* work) {
    return result(add_node(out(node), graph, reinterpret_cast<const void* const*>(after), count, read_node(*work)));
}

#if CUDA_VERSION >= 12030
CUresult cuGraphAddDependencies_v2(CUgraph graph, const CUgraphNode* from, const CUgraphNode* to,
                                   const CUgraphEdgeData* edge, size_t count) {
    if (count != 1 || edge->from_port != CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC || edge->to_port != 0 ||
        edge->type != CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC)
        return result(invalid_value);
    return result(add_early_edge(graph, *from, *to));
}
#endif

CUresult cuGraphInstantiateWithFlags(CUgraphExec* instance, CUgraph graph, unsigned long long) {
    return result(instantiate(out(instance), graph));
}

CUresult cuGraphExecKernelNodeSetParams(CUgraphExec instance, CUgraphNode node, const CUDA_KERNEL_NODE_PARAMS* work) {
    return result(update_node(instance, node, read_node(*work)));
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
    static_assert(CU_STREAM_CAPTURE_MODE_RELAXED == 2 && CUDA_ERROR_OUT_OF_MEMORY == 2 && CU_EVENT_DISABLE_TIMING == 2);
    return result(exchange_capture_mode(reinterpret_cast<int*>(mode)));
}

CUresult cuUserObjectCreate(CUuserObject* object, void* pointer, CUhostFn destroy, unsigned references,
                            unsigned flags) {
    static_assert(CU_USER_OBJECT_NO_DESTRUCTOR_SYNC == 1 && CU_GRAPH_USER_OBJECT_MOVE == 1 &&
                  CU_STREAM_CAPTURE_STATUS_ACTIVE == 1);
    return result(create_user_object(out(object), pointer, destroy, references, flags));
}

CUresult cuGraphRetainUserObject(CUgraph graph, CUuserObject object, unsigned references, unsigned flags) {
    return result(retain_in_graph(graph, object, references, flags));
}

CUresult cuUserObjectRelease(CUuserObject object, unsigned) { return result(release_user_object(object)); }
CUresult cuStreamCreate(CUstream* queue, unsigned flags) { return result(create_stream(out(queue), flags)); }
CUresult cuStreamDestroy(CUstream queue) { return result(destroy_stream(queue)); }
CUresult cuStreamSynchronize(CUstream) { return result(wait_on_host()); }
CUresult cuStreamWaitEvent(CUstream queue, CUevent event, unsigned) { return result(hold_stream(queue, event)); }
CUresult cuEventCreate(CUevent* event, unsigned) { return result(create_event(out(event))); }
CUresult cuEventDestroy(CUevent event) { return result(destroy_event(event)); }
CUresult cuEventRecord(CUevent event, CUstream queue) { return result(record_event(event, queue)); }
CUresult cuEventSynchronize(CUevent) { return result(wait_on_host()); }

// The runtime calls early versions of these, which every driver has.
#undef cuStreamGetCaptureInfo
#undef cuEventElapsedTime

extern "C" CUresult cuStreamGetCaptureInfo(CUstream queue, CUstreamCaptureStatus* state, cuuint64_t* id) {
    return result(get_capture(queue, reinterpret_cast<int*>(state), reinterpret_cast<unsigned long long*>(id)));
}

extern "C" CUresult cuStreamGetCaptureInfo_v2(CUstream queue, CUstreamCaptureStatus* state, cuuint64_t* id,
                                              CUgraph* graph, const CUgraphNode**, size_t*) {
    return result(
        get_capture(queue, reinterpret_cast<int*>(state), reinterpret_cast<unsigned long long*>(id), out(graph)));
}

extern "C" CUresult cuEventElapsedTime(float* ms, CUevent start, CUevent stop) {
    return result(elapsed(ms, start, stop));
}
// NOLINTEND(readability-identifier-naming)
