#include "src/runtime/session/indirect_graph.hpp"

#include "src/runtime/device/device_facts.hpp"
#include "src/runtime/memory/tensors.hpp"

#include <ingot/error.hpp>

#include <algorithm>
#include <functional>
#include <utility>

namespace ingot::runtime {
namespace {

using grid = std::array<std::int64_t, 3>;

static_assert(sizeof(encoded_map) == line_writer::words * sizeof(std::uint64_t));

// The chip takes about a nanosecond for each idle block, and an update takes microseconds.
constexpr double most_idle_blocks = 4096;

double blocks_of(const grid& it) { return static_cast<double>(it[0]) * it[1] * it[2]; }

bool serves(const grid& held, const grid& needed) {
    return std::ranges::equal(held, needed, std::greater_equal{}) &&
           blocks_of(held) - blocks_of(needed) <= most_idle_blocks;
}

/// Leaves room for larger sizes. A grid that fits the chip at once stays so, or the next kernel could not start early.
grid with_room(grid needed, const kernel_binary& binary, std::int64_t multiprocessors) {
    if (needed[1] * needed[2] != 1 || binary.cluster_blocks > 2)
        return needed;
    const std::int64_t room =
        needed[0] <= multiprocessors ? multiprocessors - needed[0] : static_cast<std::int64_t>(most_idle_blocks) / 2;
    needed[0] += std::min({needed[0], room, std::max<std::int64_t>(INT32_MAX - needed[0], 0)}) / binary.cluster_blocks *
                 binary.cluster_blocks;
    return needed;
}

} // namespace

std::unique_ptr<indirect_graph> indirect_graph::make(const loaded_program& loaded, const stretch& work) {
    std::vector<const loaded_kernel*> twins;
    twins.reserve(work.launches.size());
    for (const planned_launch& planned : work.launches)
        twins.push_back(loaded.twins().find(planned.sources->binary));
    if (loaded.twins().find_line_writer() == nullptr || std::ranges::count(twins, nullptr) != 0)
        return nullptr;
    return std::make_unique<indirect_graph>(loaded, work, twins);
}

indirect_graph::indirect_graph(const loaded_program& loaded, const stretch& work,
                               std::span<const loaded_kernel* const> twins)
    : loaded_(loaded), device_(loaded.get_device()),
      multiprocessors_(loaded.facts().at(multiprocessors_symbol().name())),
      first_map_((work.launches.front().values.all.size() / line_writer::words) + 1),
      writer_{.kernel = loaded.twins().find_line_writer(),
              .arguments = std::vector<std::uint64_t>(line_writer::arguments)} {
    for (const planned_launch& planned : work.launches) {
        std::vector<std::size_t> positions(planned.sources->arguments.begin(), planned.sources->arguments.end());
        positions.insert(positions.end(), planned.sources->grid.begin(), planned.sources->grid.end());
        const kernel_binary& binary = loaded.program().binaries[planned.sources->binary];
        launch node{.kernel = twins[nodes_.size()], .grid = with_room(planned.grid, binary, multiprocessors_)};
        for (std::size_t& position : positions) {
            position -= planned.values.first_source;
            node.arguments.push_back(position * sizeof(std::uint64_t));
        }
        for (const tensor_map& map : binary.tensor_maps) {
            if (!map.fits(planned.sources->arguments.size()))
                fail("kernel ", binary.entry, " has a malformed tensor map");
            node.arguments[map.argument] = (first_map_ + place_map(map, positions)) * sizeof(encoded_map);
        }
        nodes_.push_back(std::move(node));
    }

    image_.resize(first_map_ + maps_.size());
    block_ = device_.allocate(image_.size() * sizeof(encoded_map));
    is_changed_.assign(image_.size(), 1);
    writer_.arguments[0] = address_of(block_.get());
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

void indirect_graph::fit_grids(const stretch& work) {
    for (std::size_t i = 0; i < nodes_.size(); ++i) {
        const planned_launch& planned = work.launches[i];
        if (serves(nodes_[i].grid, planned.grid))
            continue;
        launch fitted = nodes_[i];
        fitted.grid = with_room(planned.grid, loaded_.program().binaries[planned.sources->binary], multiprocessors_);
        recorded_->update(i, fitted);
        nodes_[i].grid = fitted.grid;
    }
}

void indirect_graph::update_image(const planned_values& values, const address_table& addresses) {
    const auto value = [&](std::size_t position) -> std::uint64_t& {
        return image_[position / line_writer::words].words[position % line_writer::words];
    };
    for (std::size_t i = 0; i < values.all.size(); ++i)
        if (const std::uint64_t next = values.all[i].in(addresses); std::exchange(value(i), next) != next)
            is_changed_[i / line_writer::words] = 1;
    for (std::size_t i = 0; i < maps_.size(); ++i) {
        map_entry& it = maps_[i];
        if (std::ranges::equal(it.arguments, it.positions, {}, {}, value))
            continue;
        std::ranges::transform(it.positions, it.arguments.begin(), value);
        is_changed_[first_map_ + i] = 1;
        try {
            device_.encode(image_[first_map_ + i], it.map, it.arguments);
        } catch (const error&) {
            std::ranges::fill(it.arguments, 0);
            throw;
        }
    }
}

void indirect_graph::send_changes(void* stream) {
    for (std::size_t line = 0; line < image_.size();) {
        auto next = writer_.arguments.begin() + 1;
        for (writer_.grid[0] = 0; line < image_.size() && next != writer_.arguments.end(); ++line) {
            if (is_changed_[line] != 0) {
                *next = line;
                next = std::ranges::copy(image_[line].words, next + 1).out;
                ++writer_.grid[0];
            }
        }
        if (writer_.grid[0] != 0)
            device_.run(writer_, stream);
    }
    std::ranges::fill(is_changed_, 0);
}

void indirect_graph::replay(const stretch& work, const address_table& addresses, void* stream) {
    fit_grids(work);
    update_image(work.launches.front().values, addresses);
    send_changes(stream);
    recorded_->replay(stream);
}

} // namespace ingot::runtime
