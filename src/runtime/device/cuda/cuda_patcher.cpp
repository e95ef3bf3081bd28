// Graphs whose nodes the GPU updates itself. The host writes what differs from the last call into one block, and a
// kernel ahead of the graph copies each word from there into its node's parameters. So the graph's kernels are the
// usual ones, and read their sizes and tensor maps where they always do.
#include "src/runtime/device/cuda/cuda_patcher.hpp"

#include "src/runtime/device/cuda/patch_table.hpp"

#include <algorithm>
#include <bit>
#include <list>

namespace ingot::runtime {
namespace {

// The values of the enumerators in cuda.h whose names end like these.
constexpr int attribute_device_updatable_kernel_node = 13;
constexpr int error_invalid_value = 1;
constexpr int error_not_ready = 600;

/// CUlaunchAttributeValue, as its member `deviceUpdatableKernelNode`.
struct updatable_attribute {
    int is_updatable = 1;
    handle device_node = nullptr;
    std::array<std::uint64_t, 6> rest = {};
};

launch resolve(const indirect_launch& work, std::span<const std::uint64_t> values) {
    launch made{.kernel = work.kernel};
    std::ranges::transform(work.grid, made.grid.begin(),
                           [&](std::size_t it) { return static_cast<std::int64_t>(values[it]); });
    for (const std::size_t position : work.arguments)
        made.arguments.push_back(values[position]);
    return made;
}

class cuda_patcher final : public graph_patcher {
public:
    explicit cuda_patcher(gpu_device& gpu) : gpu_(gpu) {}

    std::unique_ptr<patched_graph> record(std::span<const indirect_launch> nodes,
                                          std::span<const std::uint64_t> values) override {
        const gpu_device::activation active(gpu_);
        prepare();
        return std::make_unique<instance>(*this, nodes, values);
    }

private:
    class instance final : public patched_graph {
    public:
        instance(cuda_patcher& owner, std::span<const indirect_launch> nodes, std::span<const std::uint64_t> values)
            : owner_(owner) {
            std::vector<launch> launches;
            for (const indirect_launch& work : nodes)
                launches.push_back(resolve(work, values));
            std::size_t next = 0;
            built_ = owner.gpu_.build_graph(launches, {}, [&](handle node) {
                updatable_attribute updatable;
                owner.set_node_attribute_(node, attribute_device_updatable_kernel_node, &updatable);
                table_.add(owner.gpu_, updatable.device_node, nodes[next], owner.places_of(launches[next]), values);
                ++next;
            });
            // Otherwise its first launch would bring the recorded parameters to the GPU, over the patched ones.
            owner.upload_(built_.instance.get(), owner.upload_stream_.get());
            owner.gpu_.wait(owner.upload_stream_.get());
        }

        void replay(std::span<const std::uint64_t> values, void* stream) override {
            const gpu_device::activation active(owner_.gpu_);
            owner_.patches_.clear();
            table_.find_patches(owner_.gpu_, values, std::exchange(is_unsure_, true), owner_.patches_);
            owner_.patch_and_replay(built_.instance.get(), stream);
            is_unsure_ = false;
        }

    private:
        cuda_patcher& owner_;
        patch_table table_;
        gpu_device::built_graph built_;
        /// After an error, `table_` may be ahead of the instance.
        bool is_unsure_ = false;
    };

    /// Pinned memory for one call's patches.
    struct block {
        std::shared_ptr<char> data;
        std::size_t bytes = 0;
        std::shared_ptr<void> is_read;
    };

    void prepare() {
        if (upload_stream_)
            return;
        handle made = nullptr;
        calls_.load_module(&made, patching_ptx);
        module_ = gpu_.own(made, calls_.unload_module);
        calls_.get_function(&patching_kernel_, made, "patch_nodes");
        blocks_.push_back(make_block(0));
        upload_stream_ = gpu_.make_stream();
    }

    /// A user's own kernel may leave out the last parameters, or make one narrower.
    std::vector<parameter_place> places_of(const launch& work) const {
        std::vector<parameter_place> places;
        while (places.size() < work.arguments.size()) {
            std::size_t offset = 0;
            std::size_t bytes = 0;
            const int status = get_parameter_.attempt(gpu_kernel::of(work).function, places.size(), &offset, &bytes);
            if (status == error_invalid_value && !places.empty())
                break;
            if (status != 0)
                driver_failed(calls_.in, "cuFuncGetParamInfo", status);
            places.push_back({static_cast<std::uint32_t>(offset), static_cast<std::uint32_t>(bytes)});
        }
        return places;
    }

    block make_block(std::size_t bytes) const {
        bytes = std::bit_ceil(std::max<std::size_t>(bytes, 64 << 10));
        return {gpu_.allocate_pinned(bytes), bytes, gpu_.make_event(driver_constants::event_without_timing)};
    }

    /// The oldest, unless it is too small or still to be read. So a call never waits for an earlier one.
    block& free_block(std::size_t bytes) {
        const auto oldest = std::ranges::find_if(blocks_, [&](const block& it) { return it.bytes >= bytes; });
        const int status = oldest == blocks_.end() ? error_not_ready : query_event_.attempt(oldest->is_read.get());
        if (status == 0)
            blocks_.splice(blocks_.end(), blocks_, oldest);
        else if (status == error_not_ready)
            blocks_.push_back(make_block(bytes));
        else
            driver_failed(calls_.in, "cuEventQuery", status);
        return blocks_.back();
    }

    void patch_and_replay(handle graph, void* stream) {
        if (patches_.empty()) {
            calls_.replay(graph, stream);
            return;
        }
        std::uint64_t count = patches_.size();
        const block& room = free_block(count * sizeof(node_patch));
        char* address = room.data.get();
        std::memcpy(address, patches_.data(), count * sizeof(node_patch));
        std::array<void*, 2> parameters = {static_cast<void*>(&address), &count};
        const auto blocks = static_cast<unsigned>((count + patching_threads - 1) / patching_threads);
        calls_.launch(patching_kernel_, blocks, 1, 1, patching_threads, 1, 1, 0, stream, parameters.data(), nullptr);
        const int status = calls_.replay.attempt(graph, stream);
        calls_.record_event(room.is_read.get(), stream);
        if (status != 0)
            driver_failed(calls_.in, "cuGraphLaunch", status);
    }

    unsigned patching_threads = std::getenv("INGOT_TRIAL_THREADS") ? std::atoi(std::getenv("INGOT_TRIAL_THREADS")) : 32; // TRIAL
    gpu_device& gpu_;
    const driver_calls& calls_ = gpu_.calls();
    driver_call<handle, int, updatable_attribute*> set_node_attribute_{calls_.in, "cuGraphKernelNodeSetAttribute"};
    driver_call<handle, std::size_t, std::size_t*, std::size_t*> get_parameter_{calls_.in, "cuFuncGetParamInfo"};
    driver_call<handle, handle> upload_{calls_.in, "cuGraphUpload"};
    driver_call<handle> query_event_{calls_.in, "cuEventQuery"};

    std::shared_ptr<void> module_;
    handle patching_kernel_ = nullptr;
    std::shared_ptr<void> upload_stream_;
    /// From the one that was used longest ago.
    std::list<block> blocks_;
    /// Those of the call under way.
    std::vector<node_patch> patches_;
};

} // namespace

std::unique_ptr<graph_patcher> make_cuda_patcher(gpu_device& gpu) {
    if (gpu.calls().in.object.find("cuFuncGetParamInfo") == nullptr)
        return nullptr;
    return std::make_unique<cuda_patcher>(gpu);
}

} // namespace ingot::runtime
