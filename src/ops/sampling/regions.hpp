#pragma once

#include "src/ops/size_source.hpp"
#include "src/ops/views/stored_transpose.hpp"

#include <array>

namespace ingot::op {

/// Regions of a batch of images [batch, channels, height, width], for the ops that pool over them.
class regions {
public:
    /// The dimensions of the values here: one for each region, channel, bin and sample of a bin.
    enum axis : std::uint8_t { region, channel, bin_y, bin_x, sample_y, sample_x, rank };

    /// `images` has the number of each region's image.
    regions(builder& b, size_source sizes, const term& x, const term& images)
        : sizes_(std::move(sizes)), dims_(x.dims()), x_(x.then(stored_transpose{{0, 2, 3, 1}})),
          image_(positions(b, dims_[0]).gather(0, images).then(stored_transpose{{0}}).placed_at(region, rank)) {}

    const expr& length(std::size_t d) const { return dims_[2 + d]; }
    const term& channels_last() const { return x_; }
    /// The number of each region's image, from 0.
    const term& image() const { return image_; }

    /// `y` and `x` have 1 for the channels, which all take their element from one lookup.
    term pixel(const term& y, const term& x) const {
        const term place = (image_ * length(0) + y) * length(1) + x;
        std::vector<expr> dims = place.dims();
        dims.erase(dims.begin() + channel);
        const term pixels = x_.reshaped({dims_[0] * length(0) * length(1), dims_[1]}).gather(0, place.reshaped(dims));
        return pixels.then(transpose{{0, 5, 1, 2, 3, 4}});
    }

    /// The largest of the int64 `counts`, which the host reads, but at least 1.
    expr most_of(const term& counts) const {
        return sizes_.read(max(counts.then(reduce{reduce_kind::max, {}}), 1).reshaped({1}));
    }

    static term result(const term& pooled) {
        return pooled.reshaped({pooled.dims().begin(), pooled.dims().begin() + sample_y});
    }

private:
    size_source sizes_;
    std::vector<expr> dims_;
    /// With the channels last.
    term x_;
    term image_;
};

/// RoIAlign, of Mask R-CNN.
struct roi_aligner {
    /// Gives the left, top, right or bottom edge of every region, by its number.
    using edges = std::function<term(std::int64_t)>;

    bool averages = true;
    std::array<std::int64_t, 2> bins{1, 1};
    /// The samples along each side of a bin. With 0, one for each pixel.
    std::int64_t sampling_ratio = 0;
    double spatial_scale = 1;
    bool half_pixel = true;
    /// A region spans at least one pixel.
    bool widens_to_a_pixel = true;

    term build(builder& b, const regions& all, const edges& edge_of) const;
};

} // namespace ingot::op
