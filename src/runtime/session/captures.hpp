#pragma once

#include "src/runtime/memory/memory_pool.hpp"
#include "src/runtime/program/loaded_program.hpp"

namespace ingot::runtime {

/// What a session's calls need once they are part of the caller's graphs.
///
/// Such a graph replays at times that the session cannot see, so it gets memory that no other graph or call uses. It
/// owns that memory, with a share in the kernels, the weights and the fault word, and may outlive the session.
class captures {
public:
    captures(const loaded_program& loaded, std::shared_ptr<std::uint32_t> fault)
        : loaded_(&loaded), fault_(std::move(fault)) {}

    /// The memory of the capture that is under way on `stream`. Its calls on one stream are ordered, and share it.
    std::shared_ptr<memory_pool> memory_of(std::uint64_t capture, void* stream);

private:
    const loaded_program* loaded_;
    std::shared_ptr<std::uint32_t> fault_;
    std::map<std::pair<std::uint64_t, void*>, std::weak_ptr<memory_pool>> pools_;
    /// Where a graph can own nothing, no one can tell when it goes. Its memory then stays as long as the session.
    std::vector<std::shared_ptr<memory_pool>> unowned_;
};

} // namespace ingot::runtime
