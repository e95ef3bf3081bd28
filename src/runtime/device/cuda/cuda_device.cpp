#include "src/runtime/device/cuda/indirect_ptx.hpp"
#include "src/runtime/device/cuda/ptx_compiler.hpp"
#include "src/runtime/device/device_facts.hpp"
#include "src/runtime/device/gpu/gpu_device.hpp"

#include <ingot/device.hpp>
#include <ingot/error.hpp>

#include <algorithm>
#include <bit>
#include <charconv>
#include <mutex>

namespace ingot::runtime {
namespace {

// The values of the enumerators in cuda.h whose names end like these.
constexpr int multiprocessor_count = 16;
constexpr int compute_capability_major = 75;
constexpr int compute_capability_minor = 76;
constexpr int max_shared_memory_per_block_optin = 97;
constexpr int max_dynamic_shared_size_bytes = 8;
constexpr int non_portable_cluster_size_allowed = 14;
constexpr int attribute_cluster_dimension = 4;
constexpr int attribute_programmatic_stream_serialization = 6;
constexpr int error_invalid_cluster_size = 912;
constexpr int jit_error_log_buffer = 5;
constexpr int jit_error_log_buffer_size_bytes = 6;
constexpr int jit_input_ptx = 1;
constexpr int tensor_map_data_type_tfloat32 = 11;
constexpr int tensor_map_interleave_none = 0;
constexpr int tensor_map_l2_promotion_l2_128b = 2;
constexpr int tensor_map_float_oob_fill_none = 0;

/// CUDA_KERNEL_NODE_PARAMS_v2.
struct kernel_node {
    handle function;
    std::array<unsigned, 3> grid;
    std::array<unsigned, 3> block;
    unsigned shared_bytes;
    void** parameters;
    void** extra = nullptr;
    handle library_kernel = nullptr;
    handle context = nullptr;

    explicit kernel_node(const driver_launch& work)
        : function(work.function), grid(work.grid), block{work.threads, 1, 1}, shared_bytes(work.shared_bytes),
          parameters(work.parameters) {}
};
static_assert(sizeof(kernel_node) == 72);

/// CUlaunchAttribute.
struct launch_attribute {
    int id;
    alignas(8) std::array<unsigned, 16> value;
};

/// CUlaunchConfig.
struct launch_config {
    std::array<unsigned, 3> grid;
    std::array<unsigned, 3> block;
    unsigned shared_bytes;
    handle stream;
    const launch_attribute* attributes;
    unsigned attribute_count = 1;
};

/// CUgraphEdgeData, from the programmatic port and of the programmatic type.
using edge_data = std::array<std::uint8_t, 8>;
constexpr edge_data early_edge = {1, 0, 1};

std::string describe(const shared_object& driver, int status) {
    const char* text = nullptr;
    driver.get<int (*)(int, const char**)>("cuGetErrorString")(status, &text);
    return text != nullptr ? text : "unknown error";
}

driver_library open_driver() {
    const std::array<std::string, 1> names = {"libcuda.so.1"};
    driver_library library{device_kind::cuda, shared_object::first_of(names), describe};
    if (library.object.find("cuGraphAddKernelNode_v2") == nullptr)
        fail("the NVIDIA driver is too old; install one for CUDA 12.1 or later");
    driver_call<unsigned>(library, "cuInit")(0);
    return library;
}

class cuda_device final : public gpu_device {
public:
    explicit cuda_device(int index)
        : gpu_device(open_driver(), index),
          capability_((attribute(compute_capability_major) * 10) + attribute(compute_capability_minor)) {}

    std::string chip() const override { return to_text("sm_", capability_, capability_ == 90 ? "a" : ""); }
    int multiprocessors(const host_program& /*program*/) const override { return attribute(multiprocessor_count); }
    bool runs_branches() const override { return true; }

    std::optional<kernel_binary> indirect_twin(const kernel_binary& binary) const override {
        // Both that and the twin's fence for tensor maps came with CUDA 12.3.
        if (!binary.tensor_maps.empty() && !can_overlap())
            return std::nullopt;
        std::optional<std::string> code = with_indirect_arguments(binary.code);
        if (!code)
            return std::nullopt;
        kernel_binary twin = binary;
        twin.code = *std::move(code);
        twin.tensor_maps.clear();
        return twin;
    }

    std::optional<kernel_binary> line_writer_binary() const override {
        return kernel_binary{"write_lines", line_writer_ptx(capability_ >= 90 && can_overlap()), line_writer::words};
    }

private:
    std::uintptr_t enter() override {
        // A context takes long to make and holds much memory, so merely asking for the chip makes none.
        std::call_once(retained_, [&] { retained_status_ = retain_primary_context_.attempt(&context_, ordinal()); });
        if (retained_status_ != 0)
            driver_failed(library(), "opening the GPU's primary context", retained_status_);

        handle previous = nullptr;
        get_context_(&previous);
        if (previous != context_)
            set_context_(context_);
        return std::bit_cast<std::uintptr_t>(previous);
    }

    void leave(std::uintptr_t previous) noexcept override {
        if (std::bit_cast<handle>(previous) != context_)
            set_context_.attempt(std::bit_cast<handle>(previous));
    }

    /// PTX runs on every later chip, unless it is for the features of one (`sm_90a`).
    bool runs_code_for(const std::string& compiled_chip) const override {
        constexpr std::string_view prefix = "sm_";
        int needed = 0;
        if (!compiled_chip.starts_with(prefix))
            return false;
        std::from_chars(compiled_chip.data() + prefix.size(), compiled_chip.data() + compiled_chip.size(), needed);
        return compiled_chip.ends_with('a') ? capability_ == needed : capability_ >= needed;
    }

    std::string assemble(const kernel_binary& binary, const disk_cache& cache) override {
        const std::string key = to_text("image ", driver_identity_, ' ', capability_, '\n', binary.code);
        return cache.get(key, [&] { return compile_ptx(binary); });
    }

    /// Goes through the linker, which compiles PTX on many threads at once; loading PTX as a module takes a lock.
    std::string compile_ptx(const kernel_binary& binary) {
        std::array<char, 4096> log = {};
        // For the linker, the compiler would drop the instruction and spill. Loading the PTX is slow but always works.
        if (binary.code.find("setmaxnreg") != std::string::npos)
            return compile_whole_program(binary.code, chip()).value_or(binary.code);
        std::array<int, 2> options = {jit_error_log_buffer, jit_error_log_buffer_size_bytes};
        std::array<void*, 2> values = {log.data(), std::bit_cast<void*>(log.size() - 1)};
        handle state = nullptr;
        create_link_(options.size(), options.data(), values.data(), &state);
        const std::shared_ptr<void> link(state, [&](handle done) { destroy_link_.attempt(done); });

        void* image = nullptr;
        std::size_t bytes = 0;
        int status = add_to_link_.attempt(state, jit_input_ptx, binary.code.c_str(), binary.code.size() + 1,
                                          binary.entry.c_str(), 0, nullptr, nullptr);
        if (status == 0)
            status = complete_link_.attempt(state, &image, &bytes);
        if (status != 0)
            fail("the NVIDIA driver cannot compile kernel ", binary.entry, ": ", describe(library().object, status),
                 "; ", log.data());
        return {static_cast<const char*>(image), bytes};
    }

    void configure(handle function, const kernel_binary& binary) override {
        const auto needed = static_cast<int>(binary.shared_bytes);
        if (const int most = attribute(max_shared_memory_per_block_optin); needed > most)
            fail("kernel ", binary.entry, " needs ", needed, " bytes of shared memory, and ", id(), " has ", most,
                 "; compile for cuda:", chip());
        if (needed != 0)
            set_function_attribute_(function, max_dynamic_shared_size_bytes, needed);
        if (binary.cluster_blocks > portable_cluster_blocks)
            set_function_attribute_(function, non_portable_cluster_size_allowed, 1);
    }

    /// A cluster must lie within one part of the chip, and those are smaller on some cards and in a MIG slice.
    bool has_room_for_cluster(handle function, const kernel_binary& binary) const override {
        if (binary.cluster_blocks <= portable_cluster_blocks)
            return true;
        const launch_attribute size{attribute_cluster_dimension, {binary.cluster_blocks, 1, 1}};
        const launch_config config{
            {binary.cluster_blocks, 1, 1}, {binary.threads, 1, 1}, binary.shared_bytes, nullptr, &size};
        int clusters = 0;
        const int status = count_active_clusters_.attempt(&clusters, function, &config);
        if (status != 0 && status != error_invalid_cluster_size)
            driver_failed(library(), "cuOccupancyMaxActiveClusters", status);
        return status == 0 && clusters > 0;
    }

    std::array<std::int64_t, 3> largest_grid(unsigned /*threads*/) const override {
        return {std::numeric_limits<std::int32_t>::max(), 65535, 65535};
    }

    void copy_async(void* to, const void* from, std::size_t bytes, handle stream) override {
        copy_(to, from, bytes, stream);
    }

    node_description describe_node(const driver_launch& work) const override {
        return as_description(kernel_node(work));
    }

    bool has_user_objects() const override { return true; }
    bool can_overlap() const override { return add_edges_.has_value(); }

    void launch_early(const driver_launch& work, handle stream) override {
        static constexpr launch_attribute early{attribute_programmatic_stream_serialization, {1}};
        const launch_config config{work.grid, {work.threads, 1, 1}, work.shared_bytes, stream, &early};
        launch_with_attributes_(&config, work.function, work.parameters, nullptr);
    }

    void add_early_edge(handle graph, handle from, handle to) override {
        if (add_edges_)
            (*add_edges_)(graph, &from, &to, &early_edge, 1);
    }

    void encode(encoded_map& to, const tensor_map& map, tensor_map::numbers arguments) const override {
        static constexpr std::array<std::uint32_t, tensor_map::most_dimensions> every_element = {1, 1, 1, 1, 1};
        // The driver refuses an empty tensor, from which no kernel copies.
        if (std::ranges::min(map.sizes(arguments)) == 0)
            return;
        // The driver numbers the unsigned types of 1, 2 and 4 bytes from 0, and swizzles of 32, 64 and 128 from 1.
        const int type = map.rounds_to_tf32 ? tensor_map_data_type_tfloat32 : std::countr_zero(map.element_bytes);
        const int swizzle = std::countr_zero(map.line_bytes() / 16);
        encode_tiled_(&to, type, map.rank, std::bit_cast<void*>(map.address(arguments)), map.sizes(arguments).data(),
                      map.strides(arguments).data(), map.box.data(), every_element.data(), tensor_map_interleave_none,
                      swizzle, tensor_map_l2_promotion_l2_128b, tensor_map_float_oob_fill_none);
    }

    driver_call<encoded_map*, int, std::uint32_t, void*, const std::uint64_t*, const std::uint64_t*,
                const std::uint32_t*, const std::uint32_t*, int, int, int, int>
        encode_tiled_{library(), "cuTensorMapEncodeTiled"};
    driver_call<int*, handle, const launch_config*> count_active_clusters_{library(), "cuOccupancyMaxActiveClusters"};
    driver_call<handle*, int> retain_primary_context_{library(), "cuDevicePrimaryCtxRetain"};
    driver_call<handle*> get_context_{library(), "cuCtxGetCurrent"};
    driver_call<handle> set_context_{library(), "cuCtxSetCurrent"};
    driver_call<unsigned, int*, void**, handle*> create_link_{library(), "cuLinkCreate_v2"};
    driver_call<handle, int, const void*, std::size_t, const char*, unsigned, int*, void**> add_to_link_{
        library(), "cuLinkAddData_v2"};
    driver_call<handle, void**, std::size_t*> complete_link_{library(), "cuLinkComplete"};
    driver_call<handle> destroy_link_{library(), "cuLinkDestroy"};
    driver_call<handle, int, int> set_function_attribute_{library(), "cuFuncSetAttribute"};
    driver_call<void*, const void*, std::size_t, handle> copy_{library(), "cuMemcpyAsync"};
    driver_call<const launch_config*, handle, void**, void**> launch_with_attributes_{library(), "cuLaunchKernelEx"};
    /// From CUDA 12.3 on.
    using edge_call = driver_call<handle, const handle*, const handle*, const edge_data*, std::size_t>;
    std::optional<edge_call> add_edges_ = edge_call::if_present(library(), "cuGraphAddDependencies_v2");

    std::string driver_identity_ = library_identity(library().object.find("cuInit"));
    /// 90 for compute capability 9.0.
    int capability_;
    std::once_flag retained_;
    int retained_status_ = 0;
    handle context_ = nullptr;
};

} // namespace

std::unique_ptr<device> open_cuda_device(int index) {
    try {
        return std::make_unique<cuda_device>(index);
    } catch (const error& reason) {
        fail("no usable NVIDIA GPU: ", reason.what());
    }
}

} // namespace ingot::runtime
