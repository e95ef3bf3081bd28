#include "src/runtime/session/captures.hpp"

namespace ingot::runtime {
namespace {

struct graph_needs {
    memory_pool memory;
    std::shared_ptr<const void> kernels_and_weights;
    std::shared_ptr<std::uint32_t> fault;
};

} // namespace

std::shared_ptr<memory_pool> captures::memory_of(std::uint64_t capture, void* stream) {
    if (std::shared_ptr<memory_pool> known = pools_[{capture, stream}].lock())
        return known;
    std::erase_if(pools_, [](const auto& entry) { return entry.second.expired(); });

    device& where = loaded_->get_device();
    const auto needs = std::make_shared<graph_needs>(graph_needs{memory_pool(where), loaded_->resources(), fault_});
    std::shared_ptr<memory_pool> pool(needs, &needs->memory);
    if (!where.keep_with_capture(stream, needs))
        unowned_.push_back(pool);
    pools_[{capture, stream}] = pool;
    return pool;
}

} // namespace ingot::runtime
