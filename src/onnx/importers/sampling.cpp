// The ops that read a tensor between its elements, as weighted sums of gathers.

#include "src/onnx/sizes/size_source.hpp"
#include "src/onnx/term.hpp"
#include "src/ops/sampling/interpolate_pixels.hpp"
#include "src/ops/sampling/resizer.hpp"
#include "src/ops/shape_rules.hpp"

#include <algorithm>
#include <cmath>

namespace ingot::onnx {
namespace {

using op::filter;
using op::join;
using op::resized_axis;
using op::sublist;

/// Gives all axes the least or the greatest of their scales.
void keep_aspect_ratio(node& n, std::vector<resized_axis>& axes, bool least) {
    expr above = axes.front().to;
    expr below = axes.front().from;
    for (const resized_axis& each : axes) {
        if (each.from == 0)
            fail("keeping the aspect ratio needs sizes above 0");
        const expr wins = least ? less(each.to * below, above * each.from) : less(above * each.from, each.to * below);
        above = n.named_length(select(wins, each.to, above));
        below = n.named_length(select(wins, each.from, below));
    }
    for (resized_axis& each : axes) {
        each.above = above;
        each.below = below;
        each.to = n.named_length((2 * each.from * above + below) / (2 * below));
    }
}

std::vector<resized_axis> axes_scaled_by_data(node& n, const integer_list& listed, const term& scales) {
    const std::vector<expr>& dims = n.input(0)->dims();
    const term list = scales.reshaped({listed.size()}).to(float_type);
    std::vector<resized_axis> axes;
    for (std::size_t i = 0; i < listed.size(); ++i) {
        const std::size_t d = normalize_axis(listed[i], dims.size());
        const term scale = list.slice(0, i, i + 1).reshaped({});
        axes.push_back(
            {.axis = d, .from = dims[d], .to = op::scaled_length(sizes_of(n), dims[d], scale), .given = scale});
    }
    n.ignore("keep_aspect_ratio_policy");
    return axes;
}

std::vector<resized_axis> resized_axes(node& n) {
    const std::vector<expr>& dims = n.input(0)->dims();
    const integer_list listed = n.find<integer_list>("axes").value_or(identity_permutation(dims.size()));
    op::axis_mask(listed, dims.size());
    // Opset 11 has no optional scales, and takes an empty tensor for none.
    const auto given = [&](std::size_t i) { return n.has_input(i) && n.input(i)->get_shape().element_count() != 0; };
    const std::size_t scales_input = n.opset() < 11 ? 1 : 2;
    if (given(scales_input) && !n.is_constant(scales_input) && !given(3))
        return axes_scaled_by_data(n, listed, input_term(n, scales_input));
    const std::vector<expr> sizes = given(3) ? n.lengths(3) : std::vector<expr>{};
    const std::vector<double> scales = given(scales_input)
                                           ? n.reals(scales_input)
                                           : n.find<std::vector<double>>("scales").value_or(std::vector<double>{});
    if (sizes.empty() == scales.empty() || sizes.size() + scales.size() != listed.size())
        fail("it needs either scales or sizes, one for each of the axes ", listed);

    std::vector<resized_axis> axes;
    for (std::size_t i = 0; i < listed.size(); ++i) {
        const std::size_t d = normalize_axis(listed[i], dims.size());
        axes.push_back(scales.empty() ? resized_axis{d, dims[d], sizes[i]}
                                      : resized_axis{d, dims[d], op::scaled_length(n, sizes_of(n), dims[d], scales[i]),
                                                     scales[i]});
    }
    const std::string policy = n.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
    if (policy != "stretch" && scales.empty())
        keep_aspect_ratio(n, axes, policy == "not_larger");
    return axes;
}

term import_resize(node& n) {
    op::resizer resize{
        .mode = n.choice("mode", {"nearest", "linear", "cubic"}),
        .transform = n.opset() < 11
                         ? "asymmetric"
                         : n.choice("coordinate_transformation_mode",
                                    {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                                     "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"}),
        .rounding = n.choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"}),
        .cubic_slope = n.real_or("cubic_coeff_a", -0.75),
        .antialias = n.flag("antialias"),
        .exclude_outside = n.flag("exclude_outside"),
        .extrapolation = n.real_or("extrapolation_value", 0),
        .axes = resized_axes(n)};
    if (n.opset() < 11)
        resize.rounding = "by_scale";
    if (resize.transform == "tf_crop_and_resize")
        resize.region = input_term(n, 1);
    n.ignore_input(1);
    const term x = input_term(n, 0);
    const term y = resize.build(n, x);
    return (is_float(x.type()) || resize.mode == "nearest" ? y : nearbyint(y)).to(x.type());
}

/// Reads [batch, channels, spatial...] at the points of [batch, positions..., coordinates], whose last axis comes
/// first.
class grid_sampler {
public:
    explicit grid_sampler(node& n)
        : node_(&n), mode_(n.choice("mode", {"linear", "bilinear", "nearest", "cubic", "bicubic"})),
          padding_(n.choice("padding_mode", {"zeros", "border", "reflection"})), corners_(n.flag("align_corners")),
          dims_(n.input(0)->dims()) {}

    term result() const {
        constexpr std::size_t most_dimensions = 6;
        const std::size_t rank = dims_.size();
        const std::vector<expr> grid = node_->input_of_rank(1, rank)->dims();
        if (rank < 3 || rank > most_dimensions || refuted(equal(grid.back(), rank - 2)))
            fail("the grid ", grid, " must have a coordinate for each of 1 to 4 spatial dimensions of ", dims_);
        const std::vector<expr> places = sublist(grid, 1, rank - 1);
        const term given = input_term(*node_, 0);
        const term points = real_input(*node_, 1).reshaped({dims_[0], 1, product(places), rank - 2});
        if (shares_taps(given.type(), product(places)))
            return sample_pixels(given, points, places);
        const term x =
            mode_ == "nearest" ? given : given.to(is_float(given.type()) ? compute_type(given.type()) : double_type);
        const term y = sample(x.reshaped({dims_[0], dims_[1], product(sublist(dims_, 2))}), points, 2, 0);
        return y.reshaped(join(sublist(dims_, 0, 2), places)).to(node_->input(0)->type());
    }

private:
    filter kernel() const { return {mode_.ends_with("cubic")}; }

    /// Where the points lie along `axis`, in pixels, as [batch, 1, points].
    term coordinate(const term& points, std::size_t axis) const {
        const std::size_t k = dims_.size() - 1 - axis;
        const term unit = points.slice(3, k, k + 1).reshaped(sublist(points.dims(), 0, 3)) + 1;
        return corners_ ? unit * 0.5 * (dims_[axis] - 1) : (unit * dims_[axis] - 1) * 0.5;
    }

    term folded(const term& index, std::size_t axis) const {
        const boundary reflection = corners_ ? boundary::reflect : boundary::mirror;
        return fold_index(index, dims_[axis], padding_ == "reflection" ? reflection : boundary::edge);
    }

    /// True if it pays to put the channels last: they fill a vector, and the taps are no fewer than the pixels.
    bool shares_taps(element_type type, const expr& points) const {
        // With more channels, that copy costs a smooth grid more than its few linear taps save.
        constexpr int most_linear_channels = 32;
        if (kernel().radius() == 1 && refuted(less_equal(dims_[1], most_linear_channels)))
            return false;
        expr taps = points;
        for (std::size_t axis = 2; axis < dims_.size(); ++axis)
            taps = taps * (2 * kernel().radius());
        return mode_ != "nearest" && is_float(type) && size_of(type) > 1 &&
               !refuted(less_equal(op::interpolate_pixels::channel_run, dims_[1])) &&
               !refuted(less_equal(product(sublist(dims_, 2)), taps));
    }

    term sample_pixels(const term& x, const term& points, const std::vector<expr>& places) const {
        const op::interpolate_pixels interpolate{dims_[1], places};
        const std::vector<expr> sides = sublist(dims_, 2);
        const term turned = x.reshaped({dims_[0], dims_[1], product(sides)}).then(op::transpose{{0, 2, 1}});
        const expr padded = interpolate.padded_channels();
        op::input_refs inputs{node_->reshape(op::pad_to(*node_, turned.get(), {dims_[0], product(sides), padded}),
                                             join(sublist(dims_, 0, 1), sides, std::vector{padded}))};
        const term steps = (positions(*node_, 2 * kernel().radius()) + expr{1 - kernel().radius()}).placed_at(0, 3);
        for (std::size_t axis = 2; axis < dims_.size(); ++axis) {
            const term point = coordinate(points, axis).reshaped({1, dims_[0], points.dims()[2]});
            const term place = floor(point) + steps.to(point.type());
            const term index = place.to(int64_type);
            inputs.push_back(
                (padding_ == "zeros" ? clamp(index, -1, dims_[axis]) : folded(index, axis)).to(int32_type).get());
            inputs.push_back(kernel().weight(place - point).to(compute_type(x.type())).get());
        }
        return {*node_, node_->add(interpolate, inputs)};
    }

    /// Interpolates along the dimensions from `axis` on. `offset` is the row-major index within those before it.
    term sample(const term& x, const term& points, std::size_t axis, const term& offset) const {
        const std::vector<expr> result{dims_[0], dims_[1], points.dims()[2]};
        if (axis == dims_.size())
            return {*node_,
                    node_->add(make_op("gather_elements", {{"axis", 2}}), x.get(), offset.broadcast(result).get())};

        const expr& length = dims_[axis];
        const term point = coordinate(points, axis);
        const auto read = [&](const term& place) {
            const term index = place.to(int64_type);
            const term inside = folded(index, axis);
            const term value = sample(x, points, axis + 1, axis == 2 ? inside : offset * length + inside);
            return padding_ == "zeros" ? where(equal(inside, index), value, 0) : value;
        };
        if (mode_ == "nearest")
            return read(nearbyint(point));

        const term below = floor(point);
        const auto tap = [&](std::int64_t step) {
            const term place = below + expr{step};
            return read(place) * kernel().weight(place - point).to(x.type());
        };
        term total = tap(1 - kernel().radius());
        for (std::int64_t step = 2 - kernel().radius(); step <= kernel().radius(); ++step)
            total = total + tap(step);
        return total;
    }

    node* node_;
    std::string mode_;
    std::string padding_;
    bool corners_;
    std::vector<expr> dims_;
};

term import_affine_grid(node& n) {
    const std::vector<expr> size = n.lengths(1);
    if (size.size() != 4 && size.size() != 5)
        fail("the size ", size, " must have 4 or 5 dimensions");
    const std::size_t count = size.size() - 2;
    const bool corners = n.flag("align_corners");
    const term theta = real_input(n, 0).reshaped({size[0], count, count + 1});
    const auto column = [&](std::size_t k) {
        return theta.slice(2, k, k + 1)
            .reshaped(join(sublist(size, 0, 1), std::vector<expr>(count, 1), std::vector<expr>{count}));
    };
    term grid = column(count);
    for (std::size_t d = 0; d < count; ++d) {
        const expr& length = size[d + 2];
        const term twice = 2 * positions(n, length).to(theta.type());
        const term unit = (corners ? twice / max(length - 1, 1) : (twice + 1) / length) - 1;
        grid = grid + column(count - 1 - d) * unit.placed_at(d + 1, size.size());
    }
    return grid.to(n.input(0)->type());
}

const importer_registration registered{
    {"AffineGrid", import_affine_grid},
    {"GridSample", [](node& n) { return grid_sampler{n}.result(); }},
    {"Resize", import_resize},
    {"Upsample", import_resize},
};

} // namespace
} // namespace ingot::onnx
