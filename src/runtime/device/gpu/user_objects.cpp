#include "src/runtime/device/gpu/user_objects.hpp"

#include <ingot/error.hpp>

#include <cstdlib>
#include <mutex>
#include <system_error>
#include <thread>
#include <utility>

#include <unistd.h>

namespace ingot::runtime {
namespace {

// These are the same in both drivers.
constexpr int capture_is_active = 1;
constexpr unsigned no_destructor_sync = 1;
constexpr unsigned move_to_graph = 1;

using share = std::shared_ptr<const void>;

/// What graphs have given back.
struct returns {
    std::mutex list_mutex;
    std::vector<share> list;
    /// Held while the driver frees them, which waits for the GPU.
    std::mutex freeing;
    bool is_exiting = false;
};

/// It is never destroyed, because a driver may destroy graphs while the process exits.
returns& returned() {
    static returns* const instance = [] {
        static const pid_t parent = ::getpid();
        // This is registered after the driver's own handlers, and so runs before they shut it down.
        std::atexit([] {
            // A forked child lacks the thread that may hold the lock.
            if (::getpid() != parent)
                return;
            const std::scoped_lock lock(returned().freeing);
            returned().is_exiting = true;
        });
        return new returns;
    }();
    return *instance;
}

/// A user object's destructor, which may neither call the driver nor wait.
void give_back(void* pointer) noexcept {
    const std::unique_ptr<share> kept(static_cast<share*>(pointer));
    try {
        const std::scoped_lock lock(returned().list_mutex);
        returned().list.push_back(std::move(*kept));
        std::thread(user_objects::collect).detach();
    } catch (const std::system_error&) { // NOLINT(bugprone-empty-catch): the next allocation collects it.
    }
}

} // namespace

void user_objects::give_to_capture(handle stream, share kept) const {
    int state = 0;
    unsigned long long id = 0;
    handle graph = nullptr;
    get_capture_(stream, &state, &id, &graph, nullptr, nullptr);
    if (state != capture_is_active)
        throw device_error("the graph capture on this stream has been invalidated by an earlier error; begin another");

    returned();
    auto owned = std::make_unique<share>(std::move(kept));
    handle object = nullptr;
    create_(&object, owned.get(), give_back, 1, no_destructor_sync);
    std::ignore = owned.release();
    try {
        retain_in_graph_(graph, object, 1, move_to_graph);
    } catch (const error&) {
        release_.attempt(object, 1);
        throw;
    }
}

void user_objects::collect() {
    returns& all = returned();
    const std::scoped_lock freeing(all.freeing);
    std::vector<share> due;
    if (const std::scoped_lock lock(all.list_mutex); !all.is_exiting)
        due.swap(all.list);
}

} // namespace ingot::runtime
