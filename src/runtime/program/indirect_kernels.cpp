#include "src/runtime/program/indirect_kernels.hpp"

#include "src/runtime/device/cpu/start_thread.hpp"

#include <ingot/threads.hpp>
#include <ingot/warning.hpp>

#include <cstdlib>
#include <deque>
#include <map>
#include <mutex>
#include <utility>

#include <unistd.h>

namespace ingot::runtime {
namespace {

/// The driver must not shut down during a load. Once the process exits, this stays locked.
std::mutex& loading() {
    static std::mutex* const instance = [] {
        static const pid_t parent = ::getpid();
        // This is registered after the driver's own handlers, and so runs before them.
        std::atexit([] {
            if (::getpid() == parent)
                loading().lock();
        });
        return new std::mutex;
    }();
    return *instance;
}

} // namespace

/// It has copies of all that it reads, so its thread may outlive the program.
struct indirect_kernels::loader {
    struct twin {
        std::unique_ptr<loaded_kernel> kernel;
        std::string failure;
    };

    loader(const host_program& program, device& on)
        : where(&on), target{.family = program.family, .chip = program.chip, .use_cache = program.use_cache} {}

    /// With no binary, it is the line writer.
    twin load(const std::optional<kernel_binary>& binary) const {
        try {
            const std::optional<kernel_binary> indirect =
                binary ? where->indirect_twin(*binary) : where->line_writer_binary();
            return {indirect ? where->load(target, *indirect) : nullptr};
        } catch (const std::exception& reason) {
            return {nullptr, reason.what()};
        }
    }

    /// Gives false if there was none.
    bool load_next() {
        std::unique_lock lock(mutex);
        is_working = !wanted.empty();
        if (!is_working)
            return false;
        const auto [index, binary] = std::move(wanted.front());
        wanted.pop_front();
        lock.unlock();
        twin loaded = load(binary);
        lock.lock();
        twins[index] = std::move(loaded);
        return true;
    }

    static void work(std::shared_ptr<loader>& self) {
        while (self) {
            const std::scoped_lock lock(loading());
            // The last owner unloads the kernels.
            if (!self->load_next())
                self.reset();
        }
    }

    device* where;
    host_program target;
    std::mutex mutex;
    std::map<std::size_t, twin> twins;
    std::deque<std::pair<std::size_t, std::optional<kernel_binary>>> wanted;
    bool is_working = false;
};

indirect_kernels::indirect_kernels(const host_program& program, device& where)
    : program_(&program), loader_(std::make_shared<loader>(program, where)) {}

indirect_kernels::~indirect_kernels() {
    const std::scoped_lock lock(loader_->mutex);
    loader_->wanted.clear();
}

const loaded_kernel* indirect_kernels::find(std::size_t binary) const {
    const std::scoped_lock lock(loader_->mutex);
    const auto [entry, is_new] = loader_->twins.try_emplace(binary);
    const auto source = [&] {
        return binary < program_->binaries.size() ? std::optional{program_->binaries[binary]} : std::nullopt;
    };
    if (is_new && get_threads() == 1) {
        entry->second = loader_->load(source());
    } else if (is_new) {
        loader_->wanted.emplace_back(binary, source());
        if (!loader_->is_working)
            loader_->is_working = !start_thread([self = loader_]() mutable { loader::work(self); });
    }
    if (const std::string failure = std::exchange(entry->second.failure, {}); !failure.empty())
        warn("calls with new sizes stay slower than repeated ones: " + failure);
    return entry->second.kernel.get();
}

} // namespace ingot::runtime
