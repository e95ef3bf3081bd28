#include "src/runtime/session/indirect_graph.hpp"

#include "src/runtime/memory/tensors.hpp"

#include <ingot/error.hpp>

#include <algorithm>
#include <utility>

namespace ingot::runtime {
namespace {

using grid = std::array<std::int64_t, 3>;

constexpr std::size_t values_in_a_map = sizeof(encoded_map) / sizeof(std::uint64_t);

/// The grid with which a node that has had `held` serves `needed`.
grid covering(const grid& held, const grid& needed) {
    // The chip takes about a nanosecond for each idle block, and an update takes microseconds.
    constexpr double most_idle_blocks = 4096;
    const auto blocks = [](const grid& it) { return static_cast<double>(it[0]) * it[1] * it[2]; };
    const grid both = {std::max(held[0], needed[0]), std::max(held[1], needed[1]), std::max(held[2], needed[2])};
    return blocks(both) - blocks(needed) > most_idle_blocks ? needed : both;
}

} // namespace

std::unique_ptr<indirect_graph> indirect_graph::make(const loaded_program& loaded, const stretch& work) {
    std::vector<const loaded_kernel*> twins;
    twins.reserve(work.launches.size());
    for (const planned_launch& planned : work.launches)
        twins.push_back(loaded.twins().find(planned.sources->binary));
    return std::ranges::count(twins, nullptr) == 0 ? std::make_unique<indirect_graph>(loaded, work, twins) : nullptr;
}

indirect_graph::indirect_graph(const loaded_program& loaded, const stretch& work,
                               std::span<const loaded_kernel* const> twins)
    : device_(loaded.get_device()), first_map_((work.launches.front().values.all.size() / values_in_a_map) + 1) {
    for (const planned_launch& planned : work.launches) {
        std::vector<std::size_t> positions(planned.sources->arguments.begin(), planned.sources->arguments.end());
        positions.insert(positions.end(), planned.sources->grid.begin(), planned.sources->grid.end());
        launch node{.kernel = twins[nodes_.size()], .grid = planned.grid};
        for (std::size_t& position : positions) {
            position -= planned.values.first_source;
            node.arguments.push_back(position * sizeof(std::uint64_t));
        }
        const kernel_binary& binary = loaded.program().binaries[planned.sources->binary];
        for (const tensor_map& map : binary.tensor_maps) {
            if (!map.fits(planned.sources->arguments.size()))
                fail("kernel ", binary.entry, " has a malformed tensor map");
            node.arguments[map.argument] = (first_map_ + place_map(map, positions)) * sizeof(encoded_map);
        }
        nodes_.push_back(std::move(node));
    }

    image_.resize(first_map_ + maps_.size());
    block_ = device_.allocate(image_.size() * sizeof(encoded_map));
    for (launch& node : nodes_)
        for (std::uint64_t& argument : node.arguments)
            argument += address_of(block_.get());
    recorded_ = device_.record(nodes_);
}

std::size_t indirect_graph::place_map(tensor_map map, std::span<const std::size_t> positions) {
    const std::span own = positions.subspan(std::exchange(map.argument, 0), map.argument_count());
    const auto found = std::ranges::find_if(
        maps_, [&](const map_entry& it) { return std::ranges::equal(it.positions, own) && it.map == map; });
    const auto place = static_cast<std::size_t>(found - maps_.begin());
    if (found == maps_.end())
        maps_.push_back({map, {own.begin(), own.end()}, std::vector<std::uint64_t>(own.size())});
    return place;
}

void indirect_graph::write_block(const planned_values& values, const address_table& addresses) {
    const auto value = [&](std::size_t position) -> std::uint64_t& {
        return image_[position / values_in_a_map].words[position % values_in_a_map];
    };
    for (std::size_t i = 0; i < values.all.size(); ++i)
        value(i) = values.all[i].in(addresses);
    for (std::size_t i = 0; i < maps_.size(); ++i) {
        map_entry& it = maps_[i];
        if (std::ranges::equal(it.arguments, it.positions, {}, {}, value))
            continue;
        std::ranges::transform(it.positions, it.arguments.begin(), value);
        try {
            device_.encode(image_[first_map_ + i], it.map, it.arguments);
        } catch (const error&) {
            std::ranges::fill(it.arguments, 0);
            throw;
        }
    }
}

void indirect_graph::replay(const stretch& work, const address_table& addresses, void* stream) {
    for (std::size_t i = 0; i < nodes_.size(); ++i) {
        if (const grid next = covering(nodes_[i].grid, work.launches[i].grid); next != nodes_[i].grid) {
            launch grown = nodes_[i];
            grown.grid = next;
            recorded_->update(i, grown);
            nodes_[i].grid = next;
        }
    }
    write_block(work.launches.front().values, addresses);
    // The driver puts up to 64 KiB into the queue itself. For more it might wait for the stream.
    constexpr std::size_t piece = 65536 / sizeof(encoded_map);
    for (std::size_t first = 0; first < image_.size(); first += piece)
        device_.copy(block_.get() + (first * sizeof(encoded_map)), &image_[first],
                     std::min(piece, image_.size() - first) * sizeof(encoded_map), stream);
    recorded_->replay(stream);
}

} // namespace ingot::runtime
