#include "src/runtime/loaded_program.hpp"

#include "src/base/files.hpp"
#include "src/runtime/cpu/parallel.hpp"
#include "src/runtime/tensors.hpp"

#include <algorithm>
#include <unordered_map>

namespace ingot::runtime {
namespace {

/// The size that an argument is, unless that is a constant.
const expr* symbolic_size(const kernel_argument& argument) {
    const expr* size = std::get_if<expr>(&argument);
    return size != nullptr && !size->is_constant() ? size : nullptr;
}

bool are_alike(const launch_variant& a, const launch_variant& b) {
    const auto same_size = [](const expr* x, const expr* y) { return x != nullptr && y != nullptr ? *x == *y : x == y; };
    return a.binary == b.binary && a.guard == b.guard && a.grid == b.grid &&
           std::ranges::equal(a.arguments, b.arguments, same_size, symbolic_size, symbolic_size);
}

std::vector<std::size_t> find_first_alike(const std::vector<host_step>& steps) {
    std::vector<std::size_t> firsts;
    std::unordered_map<std::size_t, std::size_t> by_binary;
    for (const host_step& step : steps) {
        std::size_t& first = firsts.emplace_back(firsts.size());
        const auto* own = std::get_if<launch_step>(&step);
        if (own == nullptr || own->variants.empty())
            continue;
        const std::size_t other = by_binary.try_emplace(own->variants.front().binary, first).first->second;
        if (std::ranges::equal(own->variants, std::get<launch_step>(steps[other]).variants, are_alike))
            first = other;
    }
    return firsts;
}

} // namespace

loaded_program::loaded_program(const host_program& program, device& where)
    : program_(&program), device_(&where), first_alike_(find_first_alike(program.steps)) {
    load_kernels();
    place_weights();
}

void loaded_program::load_kernels() {
    kernels_.resize(program_->binaries.size());
    parallel_ranges(std::ssize(kernels_), [&](std::int64_t begin, std::int64_t end) {
        for (auto i = static_cast<std::size_t>(begin); i < static_cast<std::size_t>(end); ++i)
            kernels_[i] = device_->load(*program_, program_->binaries[i]);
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
        copied_weights_ = device_->allocate(bytes);

    char* next = copied_weights_.get();
    for (const literal& weight : program_->weights) {
        weights_.push_back(is_usable(weight) ? weight.data() : next);
        if (!is_usable(weight)) {
            device_->copy(next, weight.data(), weight.get_shape().bytes(), nullptr);
            release_pages(weight.get_argument());
            next += align_up(weight.get_shape().bytes());
        }
    }
    device_->wait(nullptr);
}

} // namespace ingot::runtime
