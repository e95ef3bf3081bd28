#pragma once

#include "src/runtime/device/device.hpp"

namespace ingot::runtime {

/// Device memory for work that runs in order, so that a block can be taken again as soon as nothing names it.
class memory_pool {
public:
    struct block {
        std::shared_ptr<char> data;
        std::size_t bytes = 0;
    };

    explicit memory_pool(device& where) : device_(&where) {}

    /// At least `bytes`. It allocates only if no block of that size is free. Equal requests get equal addresses.
    block take(std::size_t bytes);
    /// At least `bytes`, for work that has the whole pool to itself. It allocates only if no block is that large.
    char* take_any(std::size_t bytes);

    /// Between calls: frees the blocks that the last one did not take, if they far outweigh those that it did.
    /// `last_call` follows all work that used them.
    void trim(fence& last_call);

private:
    struct entry {
        std::shared_ptr<char> data;
        bool was_taken = true;
    };

    device* device_;
    std::map<std::size_t, std::vector<entry>> by_size_;
};

} // namespace ingot::runtime
