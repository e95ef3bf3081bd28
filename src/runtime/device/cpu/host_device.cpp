#include "src/runtime/device/cpu/host_device.hpp"

#include "src/runtime/device/host_function.hpp"

#include <ingot/error.hpp>

#include <chrono>
#include <cstdlib>
#include <cstring>

namespace ingot::runtime {
namespace {

void run_on_host(const launch& work) { static_cast<const host_kernel*>(work.kernel)->run(work); }

class called_host_function final : public host_kernel {
public:
    explicit called_host_function(std::shared_ptr<const host_function> function) : function_(std::move(function)) {}

    void run(const launch& work) const override { (*function_)(function_->read(work.arguments)); }

private:
    std::shared_ptr<const host_function> function_;
};

class host_graph final : public graph {
public:
    explicit host_graph(std::span<const launch> nodes) : nodes_(nodes.begin(), nodes.end()) {}

    void update(std::size_t node, const launch& changed) override { nodes_[node] = changed; }

    void replay(void* /*stream*/) override {
        for (const launch& node : nodes_)
            run_on_host(node);
    }

private:
    std::vector<launch> nodes_;
};

class reached_fence final : public fence {
public:
    void place(void* /*stream*/) override {}
    void hold(void* /*stream*/) override {}
    void wait() override {}
};

} // namespace

std::shared_ptr<char> host_device::allocate(std::size_t bytes) {
    void* memory = nullptr;
    if (posix_memalign(&memory, allocation_alignment, std::max<std::size_t>(bytes, 1)) != 0)
        throw out_of_memory(to_text("out of memory: cannot allocate ", bytes, " bytes on the host"));
    return {static_cast<char*>(memory), std::free};
}

std::shared_ptr<std::uint32_t> host_device::allocate_shared_word() { return std::make_shared<std::uint32_t>(0); }

void host_device::copy(void* to, const void* from, std::size_t bytes, void* /*stream*/) {
    if (bytes != 0)
        std::memcpy(to, from, bytes);
}

void host_device::fill(void* to, std::uint8_t byte, std::size_t bytes, void* /*stream*/) {
    if (bytes != 0)
        std::memset(to, byte, bytes);
}

std::unique_ptr<loaded_kernel> host_device::load_host_function(std::shared_ptr<const host_function> function) {
    return std::make_unique<called_host_function>(std::move(function));
}

void host_device::run(const launch& work, void* /*stream*/) { run_on_host(work); }

std::unique_ptr<graph> host_device::record(std::span<const launch> nodes) {
    return std::make_unique<host_graph>(nodes);
}

double host_device::time(graph& work) {
    const auto start = std::chrono::steady_clock::now();
    work.replay(nullptr);
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

std::unique_ptr<fence> host_device::make_fence() { return std::make_unique<reached_fence>(); }

} // namespace ingot::runtime
