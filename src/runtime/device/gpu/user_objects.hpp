#pragma once

#include "src/runtime/device/gpu/driver.hpp"

namespace ingot::runtime {

/// Has a caller's graph own things of ours, through the drivers' user objects.
class user_objects {
public:
    /// An error if the driver has none.
    explicit user_objects(const driver_library& library) : library_(library) {}

    /// Gives a share in `kept` to the graph that is being captured on `stream`. The device must be current.
    void give_to_capture(handle stream, std::shared_ptr<const void> kept) const;

    /// Lets go of what graphs have given back. A thread does so by itself; this is for one that needs the memory now.
    static void collect();

private:
    const driver_library& library_;
    /// Stream, state, id, graph, dependencies and their count.
    driver_call<handle, int*, unsigned long long*, handle*, const handle**, std::size_t*> get_capture_{
        library_, "cuStreamGetCaptureInfo_v2", "hipStreamGetCaptureInfo_v2"};
    /// Result, pointer, destructor, references, flags.
    driver_call<handle*, void*, void (*)(void*), unsigned, unsigned> create_{library_, "cuUserObjectCreate",
                                                                             "hipUserObjectCreate"};
    driver_call<handle, unsigned> release_{library_, "cuUserObjectRelease", "hipUserObjectRelease"};
    driver_call<handle, handle, unsigned, unsigned> retain_in_graph_{library_, "cuGraphRetainUserObject",
                                                                     "hipGraphRetainUserObject"};
};

} // namespace ingot::runtime
