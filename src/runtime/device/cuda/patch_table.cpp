#include "src/runtime/device/cuda/patch_table.hpp"

#include <algorithm>
#include <utility>

namespace ingot::runtime {
namespace {

template <class Entry, class Key, class Make>
Entry& find_or_add(std::vector<Entry>& entries, std::map<Key, std::size_t>& indices, const Key& key, const Make& make) {
    const auto [found, is_new] = indices.try_emplace(key, entries.size());
    return is_new ? entries.emplace_back(make()) : entries[found->second];
}

} // namespace

std::uint64_t patch_table::grid::packed(const gpu_device& gpu, std::span<const std::uint64_t> values) const {
    std::array<std::int64_t, 3> blocks = {};
    std::ranges::transform(positions, blocks.begin(),
                           [&](std::size_t it) { return static_cast<std::int64_t>(values[it]); });
    const auto [x, y, z] = gpu.checked_grid(*kernel, blocks);
    return x | std::uint64_t{y} << 32U | std::uint64_t{z} << 48U;
}

bool patch_table::mapped_tensor::take(std::span<const std::uint64_t> values) {
    bool changed = false;
    for (std::size_t i = 0; i < positions.size(); ++i)
        changed |= std::exchange(arguments[i], values[positions[i]]) != values[positions[i]];
    return changed;
}

void patch_table::add(const gpu_device& gpu, handle node, const indirect_launch& work,
                      std::span<const parameter_place> places, std::span<const std::uint64_t> values) {
    const auto& kernel = static_cast<const gpu_kernel&>(*work.kernel);
    find_or_add(grids_, grid_indices_, work.grid, [&] {
        grid made{&kernel, work.grid};
        made.held = made.packed(gpu, values);
        return made;
    }).destinations.push_back({node});

    for (std::size_t i = 0; i < places.size();) {
        const destination to{node, places[i]};
        const auto map = std::ranges::find(kernel.tensor_maps, i, &tensor_map::argument);
        if (map == kernel.tensor_maps.end()) {
            const std::size_t position = work.arguments[i++];
            find_or_add(numbers_, number_indices_, position, [&] {
                return number{position, values[position]};
            }).destinations.push_back(to);
            continue;
        }
        // No kernel reads the numbers from which a map is made.
        const auto own = std::span{work.arguments}.subspan(i, map->argument_count());
        i += own.size();
        std::vector<std::size_t> key(own.begin(), own.end());
        key.insert(key.end(), map->box.begin(), map->box.end());
        key.push_back(map->element_bytes);
        find_or_add(maps_, map_indices_, key, [&] {
            mapped_tensor made{.map = *map, .positions = {own.begin(), own.end()}};
            made.map.argument = 0;
            made.arguments.resize(own.size());
            made.take(values);
            made.held = gpu.encoded(made.map, made.arguments);
            return made;
        }).destinations.push_back(to);
    }
}

void patch_table::find_patches(const gpu_device& gpu, std::span<const std::uint64_t> values, bool all,
                               std::vector<node_patch>& patches) {
    const auto set = [&](std::uint64_t& held, std::uint64_t value, std::span<const destination> destinations,
                         std::uint32_t word) {
        if (std::exchange(held, value) == value && !all)
            return;
        patches.resize(patches.size() + destinations.size());
        std::ranges::transform(destinations, patches.end() - std::ssize(destinations), [=](const destination& to) {
            return node_patch{to.node, to.place.offset + (8 * word), std::min(to.place.bytes, 8U), value};
        });
    };
    for (number& it : numbers_)
        set(it.held, values[it.position], it.destinations, 0);
    for (grid& it : grids_)
        set(it.held, it.packed(gpu, values), it.destinations, 0);
    for (mapped_tensor& it : maps_) {
        if (!it.take(values) && !all)
            continue;
        const encoded_map next = gpu.encoded(it.map, it.arguments);
        for (std::uint32_t word = 0; word < next.words.size(); ++word)
            set(it.held.words.at(word), next.words.at(word), it.destinations, word);
    }
}

} // namespace ingot::runtime
