#include "src/runtime/program/loaded_program.hpp"

#include "src/base/pages.hpp"
#include "src/runtime/device/cpu/parallel.hpp"
#include "src/runtime/device/device_facts.hpp"
#include "src/runtime/memory/tensors.hpp"

#include <algorithm>

namespace ingot::runtime {

loaded_program::loaded_program(const host_program& program, device& where)
    : program_(&program), device_(&where), sizes_(program) {
    load_kernels();
    place_weights();
    find_facts();
}

void loaded_program::find_facts() {
    std::int64_t cluster_blocks = cluster_blocks_symbol().range().high;
    for (std::size_t i = 0; i < held_->kernels.size(); ++i)
        if (!held_->kernels[i]->cluster_fits)
            cluster_blocks = std::min<std::int64_t>(cluster_blocks, program_->binaries[i].cluster_blocks - 1);
    facts_ = {{multiprocessors_symbol().name(), device_->multiprocessors(*program_)},
              {cluster_blocks_symbol().name(), cluster_blocks}};
}

void loaded_program::load_kernels() {
    held_->kernels.resize(program_->binaries.size());
    parallel_ranges(std::ssize(held_->kernels), [&](std::int64_t begin, std::int64_t end) {
        for (auto i = static_cast<std::size_t>(begin); i < static_cast<std::size_t>(end); ++i) {
            const kernel_binary& binary = program_->binaries[i];
            held_->kernels[i] =
                binary.host ? device_->load_host_function(binary.host) : device_->load(*program_, binary);
        }
    });
}

void loaded_program::place_weights() {
    const auto is_usable = [&](const literal& weight) {
        return lies_on(weight.get_argument(), device_->id()) && address_of(weight.data()) % buffer_alignment == 0;
    };

    std::size_t bytes = 0;
    for (const literal& weight : program_->weights)
        bytes += is_usable(weight) ? 0 : align_up(weight.get_shape().bytes());
    if (bytes != 0)
        held_->copied_weights = device_->allocate(bytes);

    char* next = held_->copied_weights.get();
    for (const literal& weight : program_->weights) {
        weights_.push_back(is_usable(weight) ? weight.data() : next);
        if (!is_usable(weight)) {
            device_->copy(next, weight.data(), weight.get_shape().bytes(), nullptr);
            // Only a second copy on the host is worth a write to the disk.
            if (device_->id().kind == device_kind::cpu)
                release_pages(weight.get_argument());
            next += align_up(weight.get_shape().bytes());
        }
    }
    device_->wait(nullptr);
}

} // namespace ingot::runtime
