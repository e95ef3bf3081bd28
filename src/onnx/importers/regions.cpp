// The ops of detectors that pool over regions of an image.

#include "src/onnx/term.hpp"
#include <cmath>

namespace ingot::onnx {
namespace {

/// The dimensions of the values below: one for each region, channel, bin and sample of a bin.
enum axis : std::uint8_t { region, channel, bin_y, bin_x, sample_y, sample_x, rank };

class regions {
public:
    /// `images` has the number of each region's image.
    regions(node& n, const term& images)
        : node_(&n), dims_(n.input_of_rank(0, 4)->dims()), x_(real_input(n, 0)),
          plane_(positions(n, dims_[0]).gather(0, images).placed_at(region, rank) * dims_[1] +
                 positions(n, dims_[1]).placed_at(channel, rank)) {}

    const expr& length(std::size_t d) const { return dims_[2 + d]; }

    term pixel(const term& y, const term& x) const {
        return x_.reshaped({product(dims_)}).gather(0, (plane_ * length(0) + y) * length(1) + x);
    }

    /// The largest of the int64 `counts`, which the host reads, but at least 1.
    expr most_of(const term& counts) const {
        const term most = max(counts.then(op::reduce{op::reduce_kind::max, {}}), 1);
        return node_->read_lengths(most.reshaped({1}).get()).at(0);
    }

    term result(const term& pooled) const {
        return pooled.reshaped({pooled.dims().begin(), pooled.dims().begin() + sample_y}).to(node_->input(0)->type());
    }

private:
    node* node_;
    std::vector<expr> dims_;
    term x_;
    term plane_;
};

/// Column `k` of input 1, which must have `columns`.
term box_column(node& n, std::int64_t k, std::int64_t columns) {
    const std::vector<expr>& dims = n.input_of_rank(1, 2)->dims();
    if (refuted(equal(dims[1], columns)))
        fail("the regions are ", n.input(1)->get_shape(), " but must have ", columns, " columns");
    return real_input(n, 1).reshaped({dims[0], columns}).slice(1, k, k + 1).reshaped({dims[0]});
}

std::int64_t positive(std::int64_t count, std::string_view name) {
    if (count < 1)
        fail("'", name, "' is ", count, " but must be at least 1");
    return count;
}

/// Where the samples of RoiAlign lie along one dimension of the image.
struct aligned_samples {
    /// The two pixels around each, and their weights, which are 0 outside the image.
    std::vector<term> pixels;
    std::vector<term> weights;
    /// How many a bin has in each region, and which of the places for one are not used.
    term count;
    term is_unused;
};

aligned_samples place_samples(node& n, const regions& all, std::size_t d) {
    const char* attribute = d == 0 ? "output_height" : "output_width";
    const expr bins = positive(n.integer_or(attribute, 1), attribute);
    const bool half_pixel = n.opset() >= 16 && n.choice("coordinate_transformation_mode",
                                                        {"half_pixel", "output_half_pixel"}) == "half_pixel";
    const auto edge = [&](std::int64_t k) {
        return box_column(n, k, 4).placed_at(region, rank) * n.real_or("spatial_scale", 1) - (half_pixel ? 0.5 : 0.0);
    };
    const term start = edge(d == 0 ? 1 : 0);
    const term span = edge(d == 0 ? 3 : 2) - start;
    const term bin = (half_pixel ? span : max(span, 1)) / bins;
    const std::int64_t ratio = n.integer_or("sampling_ratio", 0);
    const term count = ratio > 0 ? term{n, n.scalar(bin.type(), static_cast<double>(ratio))} : ceil(bin);
    const expr places = ratio > 0 ? ratio : all.most_of(count.to(int64_type));
    const term sample = positions(n, places).placed_at(sample_y + d, rank).to(bin.type());
    const term point = start + positions(n, bins).placed_at(bin_y + d, rank).to(bin.type()) * bin +
                       (sample + 0.5) * bin / max(count, 1);

    const expr last = all.length(d) - 1;
    const term is_outside = (point < -1) | (point > all.length(d));
    const term inside = clamp(point, 0, last);
    const term low = floor(inside);
    const term index = clamp(low.to(int64_type), 0, last);
    return {{index, min(index + 1, last)},
            {where(is_outside, 0, 1 - (inside - low)), where(is_outside, 0, inside - low)},
            count,
            sample > count - 1};
}

term import_roi_align(node& n) {
    const regions all{n, {n, n.input_of_rank(2, 1)}};
    const bool averages = n.choice("mode", {"avg", "max"}) == "avg";
    const aligned_samples y = place_samples(n, all, 0);
    const aligned_samples x = place_samples(n, all, 1);
    const auto corner = [&](std::size_t k) {
        return all.pixel(y.pixels[k / 2], x.pixels[k % 2]) * (y.weights[k / 2] * x.weights[k % 2]);
    };
    term value = corner(0);
    for (std::size_t k = 1; k < 4; ++k)
        value = averages ? value + corner(k) : max(value, corner(k));
    const term is_unused = y.is_unused | x.is_unused;
    if (averages)
        return all.result(where(is_unused, 0, value).sum({sample_y, sample_x}) / max(y.count * x.count, 1));
    const term largest =
        where(is_unused, -HUGE_VAL, value).then(op::reduce{op::reduce_kind::max, {sample_y, sample_x}});
    return all.result(where(min(y.count, x.count) < 1, 0, largest));
}

term import_max_roi_pool(node& n) {
    const auto bins = n.required<integer_list>("pooled_shape");
    if (bins.size() != 2)
        fail("'pooled_shape' is ", bins, " but must have 2 values");
    const regions all{n, box_column(n, 0, 5).to(int64_type)};
    const auto edge = [&](std::int64_t k) {
        const term scaled = box_column(n, k, 5).placed_at(region, rank) * n.real_or("spatial_scale", 1);
        return where(scaled < 0, ceil(scaled - 0.5), floor(scaled + 0.5));
    };
    std::vector<term> pixels;
    std::vector<term> is_empty;
    for (std::size_t d = 0; d < 2; ++d) {
        const term start = edge(d == 0 ? 2 : 1);
        const term bin = max(edge(d == 0 ? 4 : 3) - start + 1, 1) / expr{positive(bins[d], "pooled_shape")};
        const term number = positions(n, bins[d]).placed_at(bin_y + d, rank).to(bin.type());
        const term first = clamp((floor(number * bin) + start).to(int64_type), 0, all.length(d));
        const term end = clamp((ceil((number + 1) * bin) + start).to(int64_type), 0, all.length(d));
        // A bin that is smaller than the largest takes its last pixel again.
        const term sample = positions(n, all.most_of(end - first)).placed_at(sample_y + d, rank);
        pixels.push_back(max(min(first + sample, end - 1), 0));
        is_empty.push_back(end - first < 1);
    }
    const term largest = all.pixel(pixels[0], pixels[1]).then(op::reduce{op::reduce_kind::max, {sample_y, sample_x}});
    return all.result(where(is_empty[0] | is_empty[1], 0, largest));
}

const importer_registration registered{{"MaxRoiPool", import_max_roi_pool}, {"RoiAlign", import_roi_align}};

} // namespace
} // namespace ingot::onnx
