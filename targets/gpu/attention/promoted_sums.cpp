#include "targets/gpu/attention/promoted_sums.hpp"

namespace ingot::gpu {
namespace {

constexpr int lanes = 4;

} // namespace

promoted_sums::promoted_sums(const block& here, const online_softmax& softmax, const kernel::buffer& memory,
                             int threads, expr thread)
    : here_(&here), softmax_(&softmax), memory_(memory.as(float_type)), threads_(threads), thread_(std::move(thread)),
      reference_(softmax.reference()), has_any_(here.code().integer(bool_type, 0)) {}

kernel::value promoted_sums::place_of(std::size_t vector) const {
    return here_->indices().evaluate((static_cast<int>(vector) * threads_ + thread_) * lanes);
}

tile promoted_sums::promote(const tile& output) {
    const tile sums = total(output).in_parts_of(lanes);
    for (std::size_t i = 0; i < sums.parts().size(); ++i)
        memory_.store(place_of(i), sums.parts()[i], {widest_access});
    reference_ = softmax_->reference();
    has_any_ = here_->code().integer(bool_type, 1);
    return tile::filled(output.layout(), here_->code().zero(float_type));
}

tile promoted_sums::total(tile output) const {
    branch(has_any_, {output}, [&] {
        kernel::values parts;
        while (parts.size() * lanes < output.layout().cells().size())
            parts.push_back(memory_.load(place_of(parts.size()), lanes, {widest_access}));
        const tile earlier{output.layout(), parts};
        output = fma(earlier, earlier.spread(softmax_->correction_since(reference_)), output);
    });
    return output;
}

} // namespace ingot::gpu
