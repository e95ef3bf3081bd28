#include "src/runtime/device/gpu/host_launches.hpp"

#include "src/runtime/memory/tensors.hpp"

#include <algorithm>

namespace ingot::runtime {
namespace {

std::size_t room_for(const std::vector<argument>& tensors) {
    std::size_t bytes = 0;
    for (const argument& each : tensors)
        bytes += align_up(each.get_shape().bytes());
    return bytes;
}

/// Tensors of the same shapes from `next` on, which moves behind them.
std::vector<argument> laid_out(std::vector<argument> tensors, char*& next) {
    for (argument& each : tensors) {
        each = argument{each.get_shape(), next};
        next += align_up(each.get_shape().bytes());
    }
    return tensors;
}

class interrupted_graph final : public graph {
public:
    interrupted_graph(gpu_device& gpu, std::span<const launch> nodes) : gpu_(gpu) {
        const auto is_host = [](const launch& it) { return it.kernel->is_host_function; };
        for (std::size_t first = 0; first < nodes.size();) {
            const std::span rest = nodes.subspan(first);
            const auto kernels = static_cast<std::size_t>(std::ranges::find_if(rest, is_host) - rest.begin());
            parts_.push_back({first, kernels == 0 ? nullptr : gpu.record(rest.first(kernels)), rest.front()});
            first += std::max<std::size_t>(kernels, 1);
        }
    }

    void update(std::size_t node, const launch& changed) override {
        part& it = *std::prev(std::ranges::upper_bound(parts_, node, {}, &part::first));
        if (it.kernels)
            it.kernels->update(node - it.first, changed);
        else
            it.host = changed;
    }

    void replay(void* stream) override {
        for (part& it : parts_) {
            if (it.kernels)
                it.kernels->replay(stream);
            else
                gpu_.run(it.host, stream);
        }
    }

private:
    struct part {
        std::size_t first;
        /// Null for a host function.
        std::unique_ptr<graph> kernels;
        launch host;
    };

    gpu_device& gpu_;
    std::vector<part> parts_;
};

} // namespace

/// What a callback is given. Letting it go there calls no driver, as long as it has no memory of its own.
struct queued_host_function::pending {
    std::shared_ptr<const host_function> function;
    host_function::call on_device;
    host_function::call on_host;
    std::shared_ptr<char> own_memory;

    void run() const { (*function)(on_host); }
};

queued_host_function::queued_host_function(gpu_device& gpu, std::shared_ptr<const host_function> function)
    : gpu_(gpu), function_(std::move(function)), last_run_(gpu.make_fence()) {
    is_host_function = true;
}

void queued_host_function::queue(const launch& work, void* stream) const {
    pending next{.function = function_, .on_device = function_->read(work.arguments)};
    const std::size_t bytes = room_for(next.on_device.inputs) + room_for(next.on_device.outputs);
    const std::scoped_lock lock(mutex_);
    const bool is_captured = gpu_.capture_on(stream).has_value();
    if (is_captured) {
        next.own_memory = gpu_.allocate_pinned(bytes);
    } else if (!pinned_ || pinned_bytes_ < bytes) {
        last_run_->wait();
        const std::size_t room = std::max(bytes, pinned_bytes_ + (pinned_bytes_ / 2));
        pinned_ = gpu_.allocate_pinned(room);
        pinned_bytes_ = room;
    }

    char* place = is_captured ? next.own_memory.get() : pinned_.get();
    next.on_host = next.on_device;
    next.on_host.inputs = laid_out(next.on_device.inputs, place);
    next.on_host.outputs = laid_out(next.on_device.outputs, place);
    const auto copy = [&](const std::vector<argument>& to, const std::vector<argument>& from) {
        for (std::size_t i = 0; i < to.size(); ++i)
            gpu_.copy(to[i].data(), from[i].data(), to[i].get_shape().bytes(), stream);
    };

    if (!is_captured)
        last_run_->hold(stream);
    copy(next.on_host.inputs, next.on_device.inputs);
    if (is_captured) {
        const auto kept = std::make_shared<pending>(next);
        if (!gpu_.keep_with_capture(stream, kept))
            captured_.push_back(kept);
        gpu_.queue_callback([](void* it) { static_cast<pending*>(it)->run(); }, kept.get(), stream);
    } else {
        auto once = std::make_unique<pending>(next);
        gpu_.queue_callback([](void* it) { std::unique_ptr<pending>(static_cast<pending*>(it))->run(); }, once.get(),
                            stream);
        std::ignore = once.release();
    }
    copy(next.on_device.outputs, next.on_host.outputs);
    if (!is_captured)
        last_run_->place(stream);
}

std::unique_ptr<graph> record_around_host_functions(gpu_device& gpu, std::span<const launch> nodes) {
    return std::make_unique<interrupted_graph>(gpu, nodes);
}

} // namespace ingot::runtime
