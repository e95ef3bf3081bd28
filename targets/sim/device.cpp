#include "targets/sim/device.hpp"

#include "src/runtime/device/cpu/host_device.hpp"
#include "src/runtime/device/cpu/parallel.hpp"
#include "src/runtime/device/shared_object.hpp"
#include "targets/sim/chips.hpp"
#include "targets/sim/cluster.hpp"
#include "targets/sim/fp8_instructions.hpp"
#include "targets/sim/intrinsics.hpp"
#include "targets/sim/reordered_graph.hpp"

#include <ingot/error.hpp>

#include <limits>
#include <mutex>
#include <utility>

namespace ingot::sim {
namespace {

class simulated_kernel final : public runtime::host_kernel {
public:
    simulated_kernel(gpu::chip chip, const runtime::kernel_binary& binary)
        : chip_(std::move(chip)), name_(binary.entry), library_(runtime::shared_object::from_bytes(binary.code)),
          compiled_(*library_.get<const kernel::simulated_kernel*>(kernel::simulated_kernel_symbol)),
          code_{.entry = library_.get<kernel::simulated_entry>(binary.entry),
                .threads = static_cast<int>(binary.threads),
                .warp_size = chip_.warp_size,
                .shared_bytes = binary.shared_bytes,
                .cluster_blocks = static_cast<int>(binary.cluster_blocks),
                .tensor_maps = binary.tensor_maps} {
        cluster_fits = code_.cluster_blocks <= chip_.cluster_blocks;
        std::istringstream names(compiled_.intrinsics);
        for (std::string name; names >> name;) {
            const intrinsic* conversion = find_fp8_instruction(name, chip_.name);
            code_.sites.push_back(conversion != nullptr ? conversion : &find_intrinsic(name));
            if (name == "llvm.nvvm.griddepcontrol.launch.dependents")
                code_.is_constant = library_.get<const char*>(kernel::simulated_constants_symbol);
        }
    }

    void run(const runtime::launch& work) const override {
        check_limits(work);
        runtime::parallel_ranges(work.grid[0] / code_.cluster_blocks, [&](std::int64_t begin, std::int64_t end) {
            cluster runner(code_, work);
            try {
                for (std::int64_t i = begin; i < end; ++i)
                    runner.run(static_cast<std::int32_t>(i * code_.cluster_blocks));
            } catch (const error& fault) {
                report("in block ", runner.current_block(), ", ", fault.what());
            }
        });
    }

private:
    template <class... Parts>
    [[noreturn]] void report(const Parts&... parts) const {
        fail("the simulator found a fault in kernel ", name_, " for ", chip_.name, ": ", parts...);
    }

    void check_limit(std::int64_t wanted, std::int64_t limit, const char* what) const {
        if (wanted > limit)
            report("the launch has ", wanted, " ", what, ", beyond the chip's limit of ", limit);
    }

    void check_limits(const runtime::launch& work) const {
        check_limit(code_.threads, 1024, "threads in a block");
        check_limit(code_.shared_bytes, chip_.shared_bytes, "bytes of shared memory");
        check_limit(code_.cluster_blocks, chip_.cluster_blocks, "blocks in a cluster");
        check_limit(work.grid[0], std::numeric_limits<std::int32_t>::max(), "blocks");
        if (chip_.machine.arch == kernel::architecture::amdgpu)
            check_limit(work.grid[0] * code_.threads, std::numeric_limits<std::uint32_t>::max(), "threads");
        check_limit(std::ssize(work.arguments) * 8, 4096, "bytes of arguments");

        if (work.grid[1] != 1 || work.grid[2] != 1)
            report("the launch has a grid of ", work.grid, ", but a kernel can tell only the first dimension");
        if (code_.cluster_blocks != compiled_.cluster_blocks || work.grid[0] % code_.cluster_blocks != 0)
            report("the launch has ", work.grid[0], " blocks in clusters of ", code_.cluster_blocks,
                   ", but the kernel needs whole clusters of ", compiled_.cluster_blocks);
        if (code_.threads != compiled_.threads)
            report("the launch has ", code_.threads, " threads in a block, but the kernel needs ", compiled_.threads);
        if (std::ssize(work.arguments) != compiled_.parameters || work.extents.size() != work.arguments.size())
            report("the launch has ", work.arguments.size(), " arguments and ", work.extents.size(),
                   " extents, but the kernel takes ", compiled_.parameters);
    }

    gpu::chip chip_;
    std::string name_;
    runtime::shared_object library_;
    kernel::simulated_kernel compiled_;
    kernel_code code_;
};

class simulated_device final : public runtime::host_device {
public:
    explicit simulated_device(std::optional<card> played) : played_(played) {}

    int multiprocessors(const runtime::host_program& program) const override {
        return played_ ? played_->multiprocessors : describe_chip(program.chip).nominal_multiprocessors;
    }

    std::unique_ptr<runtime::loaded_kernel> load(const runtime::host_program& program,
                                                 const runtime::kernel_binary& binary) override {
        gpu::chip chip = describe_chip(program.chip);
        if (played_)
            chip.cluster_blocks = std::min(chip.cluster_blocks, played_->cluster_blocks);
        return std::make_unique<simulated_kernel>(std::move(chip), binary);
    }

    bool runs_branches() const override { return true; }
    std::unique_ptr<runtime::graph> record_branches(std::span<const runtime::launch> nodes,
                                                    std::span<const runtime::node_edges> edges) override {
        return record_reordered(*this, nodes, edges);
    }

private:
    std::optional<card> played_;
};

std::mutex cards_mutex;
/// Those of the devices from 1 on.
std::vector<card> cards;

std::unique_ptr<runtime::device> open_device(int index) {
    const std::scoped_lock lock(cards_mutex);
    if (index < 0 || std::cmp_greater(index, cards.size()))
        fail("there is no sim device ", index, ": the simulator is device 0");
    return std::make_unique<simulated_device>(index == 0 ? std::nullopt : std::optional{cards[index - 1]});
}

const bool registered = (runtime::register_device_family("sim", open_device), true);

} // namespace

int add_device(const card& played) {
    const std::scoped_lock lock(cards_mutex);
    cards.push_back(played);
    return static_cast<int>(cards.size());
}

} // namespace ingot::sim
