#pragma once

#include "src/runtime/device/cuda/node_patch.hpp"
#include "src/runtime/device/gpu/gpu_kernel.hpp"

#include <map>

namespace ingot::runtime {

/// Where a parameter lies among its kernel's.
struct parameter_place {
    std::uint32_t offset = 0;
    std::uint32_t bytes = 0;
};

/// Tells where each value, grid and tensor map goes in a graph's nodes. A model's layers share most of them, and each
/// is compared, and encoded, only once for a call.
class patch_table {
public:
    /// The node holds what `values` give.
    void add(const gpu_device& gpu, handle node, const indirect_launch& work, std::span<const parameter_place> places,
             std::span<const std::uint64_t> values);

    /// Adds the patches that bring the nodes from the last values to these. With `all`, they may hold anything.
    void find_patches(const gpu_device& gpu, std::span<const std::uint64_t> values, bool all,
                      std::vector<node_patch>& patches);

private:
    struct destination {
        handle node = nullptr;
        parameter_place place;
    };
    struct number {
        std::size_t position = 0;
        std::uint64_t held = 0;
        std::vector<destination> destinations;
    };
    struct grid {
        const gpu_kernel* kernel = nullptr;
        std::array<std::size_t, 3> positions = {};
        std::uint64_t held = 0;
        std::vector<destination> destinations;

        std::uint64_t packed(const gpu_device& gpu, std::span<const std::uint64_t> values) const;
    };
    struct mapped_tensor {
        encoded_map held;
        /// Its arguments are all of `arguments`.
        tensor_map map;
        std::vector<std::size_t> positions;
        std::vector<std::uint64_t> arguments;
        std::vector<destination> destinations;

        /// Returns false if `arguments` were these already.
        bool take(std::span<const std::uint64_t> values);
    };

    std::vector<number> numbers_;
    std::map<std::size_t, std::size_t> number_indices_;
    std::vector<grid> grids_;
    std::map<std::array<std::size_t, 3>, std::size_t> grid_indices_;
    std::vector<mapped_tensor> maps_;
    std::map<std::vector<std::size_t>, std::size_t> map_indices_;
};

} // namespace ingot::runtime
