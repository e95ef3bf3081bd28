// The ops of detectors that pool over regions of an image.

#include "src/ops/sampling/regions.hpp"
#include "src/onnx/sizes/size_source.hpp"
#include "src/onnx/term.hpp"

#include <cmath>

namespace ingot::onnx {
namespace {

using op::regions;
using enum regions::axis;

/// `images` has the number of each region's image.
regions regions_of(node& n, const term& images) {
    n.input_of_rank(0, 4);
    return {n, sizes_of(n), real_input(n, 0), images};
}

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

term import_roi_align(node& n) {
    const bool half_pixel = n.opset() >= 16 && n.choice("coordinate_transformation_mode",
                                                        {"half_pixel", "output_half_pixel"}) == "half_pixel";
    const auto bins = [&](const char* attribute) { return positive(n.integer_or(attribute, 1), attribute); };
    const op::roi_aligner align{.averages = n.choice("mode", {"avg", "max"}) == "avg",
                                .bins = {bins("output_height"), bins("output_width")},
                                .sampling_ratio = n.integer_or("sampling_ratio", 0),
                                .spatial_scale = n.real_or("spatial_scale", 1),
                                .half_pixel = half_pixel,
                                .widens_to_a_pixel = !half_pixel};
    const regions all = regions_of(n, {n, n.input_of_rank(2, 1)});
    return align.build(n, all, [&](std::int64_t k) { return box_column(n, k, 4); }).to(n.input(0)->type());
}

term import_max_roi_pool(node& n) {
    const auto bins = n.required<integer_list>("pooled_shape");
    if (bins.size() != 2)
        fail("'pooled_shape' is ", bins, " but must have 2 values");
    const regions all = regions_of(n, box_column(n, 0, 5).to(int64_type));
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
    return regions::result(where(is_empty[0] | is_empty[1], 0, largest)).to(n.input(0)->type());
}

const importer_registration registered{{"MaxRoiPool", import_max_roi_pool}, {"RoiAlign", import_roi_align}};

} // namespace
} // namespace ingot::onnx
