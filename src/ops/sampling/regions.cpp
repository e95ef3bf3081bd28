#include "src/ops/sampling/regions.hpp"
#include "src/ops/expansion.hpp"
#include "src/ops/sampling/adaptive_roi_align.hpp"

namespace ingot::op {

namespace {

using enum regions::axis;

/// Where the samples of RoiAlign lie along one dimension of the image.
struct aligned_samples {
    /// The two pixels around each, and their weights, which are 0 outside the image.
    std::vector<term> pixels;
    std::vector<term> weights;
};

/// Along dimension `d` of the image: where each region starts, and the size of its bins.
std::pair<term, term> place_bins(const roi_aligner& align, const roi_aligner::edges& edge_of, std::size_t d) {
    const auto edge = [&](std::int64_t k) {
        return edge_of(k).placed_at(region, rank) * align.spatial_scale - (align.half_pixel ? 0.5 : 0.0);
    };
    const term start = edge(d == 0 ? 1 : 0);
    const term span = edge(d == 0 ? 3 : 2) - start;
    return {start, (align.widens_to_a_pixel ? max(span, 1) : span) / expr{align.bins.at(d)}};
}

aligned_samples place_samples(builder& b, const roi_aligner& align, const regions& all,
                              const roi_aligner::edges& edge_of, std::size_t d) {
    const auto [start, bin] = place_bins(align, edge_of, d);
    const expr count = align.sampling_ratio;
    const term sample = positions(b, count).placed_at(sample_y + d, rank).to(bin.type());
    const term point = start + positions(b, align.bins.at(d)).placed_at(bin_y + d, rank).to(bin.type()) * bin +
                       (sample + 0.5) * bin / count;

    const expr last = all.length(d) - 1;
    const term is_outside = (point < -1) | (point > all.length(d));
    const term inside = clamp(point, 0, last);
    const term low = floor(inside);
    const term index = clamp(low.to(int64_type), 0, last);
    // Stored, these few numbers leave so little to do for a pixel that nothing of a sample's size is stored.
    const auto stored = [](const term& x) { return x.then(stored_transpose{identity_permutation(x.dims().size())}); };
    return {{stored(index), stored(min(index + 1, last))},
            {stored(where(is_outside, 0, 1 - (inside - low))), stored(where(is_outside, 0, inside - low))}};
}

term align_adaptively(builder& b, const roi_aligner& align, const regions& all, const roi_aligner::edges& edge_of) {
    const auto [top, height] = place_bins(align, edge_of, 0);
    const auto [left, width] = place_bins(align, edge_of, 1);
    const expr count = top.dims()[region];
    const term boxes{b, b.add(concat{1}, top.get(), height.get(), left.get(), width.get())};
    std::vector<expr> dims = all.channels_last().dims();
    const expr channels = dims[3];
    dims[3] = ceil_div(channels, adaptive_roi_align::channel_run) * adaptive_roi_align::channel_run;
    const term pooled{b,
                      b.add(adaptive_roi_align{align.bins, align.averages}, pad_to(b, all.channels_last().get(), dims),
                            all.image().reshaped({count}).get(), boxes.reshaped({count, 4}).get())};
    return pooled.slice(3, 0, channels).then(transpose{{0, 3, 1, 2}});
}

/// (images, regions [count, 4], the number of each region's image [count]).
struct roialign {
    static constexpr std::string_view name = "roialign";
    std::string transform = "half_pixel";
    std::string mode = "average";
    roi_aligner align;

    static auto reflect(auto& self) {
        return fields(field("coordinate_transformation_mode", self.transform), field("mode", self.mode),
                      field("output_height", self.align.bins[0]), field("output_width", self.align.bins[1]),
                      field("sampling_ratio", self.align.sampling_ratio),
                      field("spatial_scale", self.align.spatial_scale), field("widen", self.align.widens_to_a_pixel));
    }

    void check(const input_shapes& inputs) const {
        inputs.expect_count(3);
        expect_choice("coordinate_transformation_mode", transform, {"half_pixel", "output_half_pixel"});
        expect_choice("mode", mode, {"average", "max"});
        expect_positive("output_height and output_width", {align.bins[0], align.bins[1]}, 2);
        input_of(inputs, 0, type_class::floats);
        expect_same_type(inputs, 0, 1);
        expect_rank(inputs, 0, 4);
        expect_rank(inputs, 1, 2);
        expect_rank(inputs, 2, 1);
        inputs.require(both(equal(inputs[1].dims()[0], inputs[2].dims()[0]), equal(inputs[1].dims()[1], 4)),
                       "the regions ", inputs[1], " must have 4 columns, and a row for each of ", inputs[2]);
    }

    instruction_ref build(builder& b, const input_refs& inputs) const {
        roi_aligner settings = align;
        settings.averages = mode == "average";
        settings.half_pixel = transform == "half_pixel";
        const expr count = inputs[2]->dims()[0];
        const term boxes = term{b, widen(b, inputs[1])}.reshaped({count, 4});
        const regions all{b, fresh_sizes(b), {b, widen(b, inputs[0])}, {b, inputs[2]}};
        const auto edge_of = [&](std::int64_t k) { return boxes.slice(1, k, k + 1).reshaped({count}); };
        return settings.build(b, all, edge_of).to(inputs[0]->type()).get();
    }
};

const op_registration registered{expanding<roialign>{}};

} // namespace

term roi_aligner::build(builder& b, const regions& all, const edges& edge_of) const {
    if (sampling_ratio <= 0)
        return align_adaptively(b, *this, all, edge_of);
    const aligned_samples y = place_samples(b, *this, all, edge_of, 0);
    const aligned_samples x = place_samples(b, *this, all, edge_of, 1);
    const auto corner = [&](std::size_t k) {
        return all.pixel(y.pixels[k / 2], x.pixels[k % 2]) * (y.weights[k / 2] * x.weights[k % 2]);
    };
    term value = corner(0);
    for (std::size_t k = 1; k < 4; ++k)
        value = averages ? value + corner(k) : max(value, corner(k));
    if (averages)
        return regions::result(value.sum({sample_y, sample_x}) / (expr{sampling_ratio} * sampling_ratio));
    return regions::result(value.then(reduce{reduce_kind::max, {sample_y, sample_x}}));
}

} // namespace ingot::op
