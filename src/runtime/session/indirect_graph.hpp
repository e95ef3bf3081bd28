#pragma once

#include "src/runtime/program/call_plan.hpp"

namespace ingot::runtime {

/// A graph of a stretch that serves all sizes and addresses. Its kernels read their grids, arguments and tensor maps
/// from a block on the device, so a call writes the lines of that which have changed, and is then one replay.
///
/// The block has the plan's values, and then the different tensor maps. A node has a grid that covers those it has
/// needed.
class indirect_graph {
public:
    /// Null while a kernel's twin is missing.
    static std::unique_ptr<indirect_graph> make(const loaded_program& loaded, const stretch& work);
    indirect_graph(const loaded_program& loaded, const stretch& work, std::span<const loaded_kernel* const> twins);

    /// `work` has the signature for which it was made, and `stream` follows every earlier replay.
    void replay(const stretch& work, const address_table& addresses, void* stream);

private:
    struct map_entry {
        /// Its arguments are those below.
        tensor_map map;
        std::vector<std::size_t> positions;
        std::vector<std::uint64_t> arguments;
    };

    std::size_t place_map(tensor_map map, std::span<const std::size_t> positions);
    void fit_grids(const stretch& work);
    void update_image(const planned_values& values, const address_table& addresses);
    void send_changes(void* stream);

    const loaded_program& loaded_;
    device& device_;
    std::int64_t multiprocessors_;
    /// The block as the host writes it, in lines of the size of a map, and the first map's place there.
    std::vector<encoded_map> image_;
    std::size_t first_map_;
    /// For each line, whether the device has something else.
    std::vector<std::uint8_t> is_changed_;
    std::vector<map_entry> maps_;
    std::shared_ptr<char> block_;
    launch writer_;
    std::vector<launch> nodes_;
    std::unique_ptr<graph> recorded_;
};

} // namespace ingot::runtime
