// The ops that read a tensor between its elements, as weighted sums of gathers.

#include "src/onnx/term.hpp"
#include "src/ops/shape_rules.hpp"

#include <algorithm>
#include <cmath>

namespace ingot::onnx {
namespace {

using op::join;
using op::sublist;

/// The weight of an element at some distance from the point that is read.
struct filter {
    bool cubic = false;
    double slope = -0.75;

    std::int64_t radius() const { return cubic ? 2 : 1; }

    term weight(const term& distance) const {
        const term d = abs(distance);
        if (!cubic)
            return max(1 - d, 0);
        return where(d < 1, ((slope + 2) * d - (slope + 3)) * d * d + 1,
                     where(d < 2, slope * (d - 1) * (d - 2) * (d - 2), 0));
    }
};

/// One dimension of a Resize. Its scale is `factor` where the node gives scales, and else `above / below`.
struct resized_axis {
    std::size_t axis;
    expr from;
    expr to;
    std::optional<double> factor;
    expr above = to;
    expr below = from;
    /// In place of `factor`, where the scales are not constant.
    std::optional<term> given;

    bool is_unchanged() const { return !given && from == to && (factor ? *factor == 1 : above == below); }
    /// Scales are float32 and meant to round as such: 3 / 0.6 is 5. A ratio of sizes must be exact at whole numbers.
    element_type coordinate_type() const { return factor || given ? float_type : double_type; }
    term unscaled(const term& x) const { return given ? x / *given : factor ? x / *factor : x * below / above; }
    term scaled(const term& x) const { return given ? x * *given : factor ? x * *factor : x * above / below; }

    /// How many elements of the input `count` elements of the output cover, rounded up.
    expr covered(std::int64_t count) const {
        if (!factor)
            return ceil_div(below * count, max(above, 1));
        return static_cast<std::int64_t>(std::min(std::ceil(static_cast<double>(count) / *factor), 1e12));
    }
};

expr scaled_length(node& n, const expr& length, const term& factor) {
    return n.read_lengths(floor(factor * length).get()).at(0);
}

expr scaled_length(node& n, const expr& length, double factor) {
    constexpr std::int64_t finest = 256;
    if (std::isnan(factor) || factor <= 0 || factor > 1e6)
        fail("a scale is ", factor, " but must be above 0 and at most a million");
    if (const double steps = factor * finest; steps == std::floor(steps))
        return length * static_cast<std::int64_t>(steps) / finest;
    if (!length.is_constant())
        return scaled_length(n, length, term{n, n.scalar(float_type, factor)});
    return static_cast<std::int64_t>(static_cast<float>(length.constant()) * static_cast<float>(factor));
}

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
        axes.push_back({.axis = d, .from = dims[d], .to = scaled_length(n, dims[d], scale), .given = scale});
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
                                      : resized_axis{d, dims[d], scaled_length(n, dims[d], scales[i]), scales[i]});
    }
    const std::string policy = n.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
    if (policy != "stretch" && scales.empty())
        keep_aspect_ratio(n, axes, policy == "not_larger");
    return axes;
}

/// Resize and Upsample, one axis after another.
class resizer {
public:
    explicit resizer(node& n)
        : node_(&n), mode_(n.choice("mode", {"nearest", "linear", "cubic"})),
          transform_(n.opset() < 11
                         ? "asymmetric"
                         : n.choice("coordinate_transformation_mode",
                                    {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                                     "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"})),
          rounding_(n.choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"})),
          filter_{mode_ == "cubic", n.real_or("cubic_coeff_a", -0.75)}, antialias_(n.flag("antialias")),
          exclude_outside_(n.flag("exclude_outside")), extrapolation_(n.real_or("extrapolation_value", 0)),
          axes_(resized_axes(n)) {}

    term result() const {
        const term given = input_term(*node_, 0);
        const bool crops = transform_ == "tf_crop_and_resize";
        // The region matters only to cropping.
        node_->ignore_input(1);
        const bool nearest = mode_ == "nearest";
        const bool rounds = !nearest && !is_float(given.type());
        term x = nearest ? given : given.to(rounds ? double_type : compute_type(given.type()));
        std::vector<term> outside;
        for (std::size_t i = 0; i < axes_.size(); ++i) {
            const resized_axis& along = axes_[i];
            if (along.is_unchanged() && !crops && transform_ != "tf_half_pixel_for_nn")
                continue;
            const term point = crops ? cropped_points(i) : points(along);
            x = nearest ? x.gather(along.axis, nearest_index(along, point)) : interpolate(x, along, point);
            if (crops)
                outside.push_back(((point < 0) | (point > along.from - 1)).placed_at(along.axis, x.dims().size()));
        }
        for (const term& each : outside)
            x = where(each, extrapolation_, x);
        return (rounds ? nearbyint(x) : x).to(given.type());
    }

private:
    /// Where each element of the output lies in the input.
    term points(const resized_axis& along) const {
        const term i = positions(*node_, along.to).to(along.coordinate_type());
        if (transform_ == "asymmetric")
            return along.unscaled(i);
        if (transform_ == "align_corners")
            return i * (along.from - 1) / max(along.to - 1, 1);
        if (transform_ == "tf_half_pixel_for_nn")
            return along.unscaled(i + 0.5);
        if (transform_ == "half_pixel_symmetric")
            return (along.unscaled(2 * i + (1 - along.to)) + (along.from - 1)) * 0.5;
        const term centered = along.unscaled(i + 0.5) - 0.5;
        return transform_ == "pytorch_half_pixel" ? centered * less(1, along.to) : centered;
    }

    term cropped_points(std::size_t k) const {
        const resized_axis& along = axes_[k];
        const term region = input_term(*node_, 1).reshaped({2 * axes_.size()}).to(double_type);
        const term start = region.slice(0, k, k + 1);
        const term end = region.slice(0, axes_.size() + k, axes_.size() + k + 1);
        // A single element lies in the middle.
        const term halves = (2 * positions(*node_, along.to) + equal(along.to, 1)).to(double_type);
        const term part = halves / (2 * max(along.to - 1, 1));
        return (start * (1 - part) + end * part) * (along.from - 1);
    }

    term nearest_index(const resized_axis& along, const term& point) const {
        if (node_->opset() < 11 && along.given) {
            const term whole = where(*along.given < 1, ceil(point), floor(point));
            return fold_index(whole.to(int64_type), along.from, boundary::edge);
        }
        std::string rule = rounding_;
        if (node_->opset() < 11)
            rule = along.factor.value_or(1) < 1 ? "ceil" : "floor";
        const term moved = rule == "round_prefer_floor"  ? point - 0.5
                           : rule == "round_prefer_ceil" ? point + 0.5
                                                         : point;
        const term whole = rule == "ceil" || rule == "round_prefer_floor" ? ceil(moved) : floor(moved);
        return fold_index(whole.to(int64_type), along.from, boundary::edge);
    }

    term interpolate(const term& x, const resized_axis& along, const term& point) const {
        const expr radius = antialias_ ? max(along.covered(filter_.radius()), filter_.radius()) : filter_.radius();
        const expr taps = 2 * radius;
        const term center = point.placed_at(0, 2);
        const term index = floor(center).to(int64_type) + (positions(*node_, taps) - (radius - 1));
        term distance = abs(index.to(center.type()) - center);
        if (antialias_)
            distance = min(distance, along.scaled(distance));
        term weights = filter_.weight(distance.to(x.type()));
        if (exclude_outside_)
            weights = where((index < 0) | (index > along.from - 1), 0, weights);
        if (exclude_outside_ || antialias_)
            weights = weights / weights.sum({1});
        return weighted_sum(x, along, fold_index(index, along.from, boundary::edge), weights);
    }

    /// `index` and `weights` have a row for each element of the output. A few columns need no reduction.
    static term weighted_sum(const term& x, const resized_axis& along, const term& index, const term& weights) {
        const std::size_t rank = x.dims().size();
        const expr taps = index.dims()[1];
        if (!taps.is_constant() || taps.constant() > 4) {
            std::vector<expr> dims = x.dims();
            dims[along.axis] = along.to;
            const term products = x.gather(along.axis, index) * weights.placed_at(along.axis, rank + 1);
            return products.sum({static_cast<std::int64_t>(along.axis) + 1}).reshaped(dims);
        }
        const auto tap = [&](std::int64_t k) {
            const auto column = [&](const term& table) { return table.slice(1, k, k + 1).reshaped({along.to}); };
            return x.gather(along.axis, column(index)) * column(weights).placed_at(along.axis, rank);
        };
        term total = tap(0);
        for (std::int64_t k = 1; k < taps.constant(); ++k)
            total = total + tap(k);
        return total;
    }

    node* node_;
    std::string mode_;
    std::string transform_;
    std::string rounding_;
    filter filter_;
    bool antialias_;
    bool exclude_outside_;
    double extrapolation_;
    std::vector<resized_axis> axes_;
};

term import_resize(node& n) { return resizer{n}.result(); }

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
        const term x =
            mode_ == "nearest" ? given : given.to(is_float(given.type()) ? compute_type(given.type()) : double_type);
        const term points = real_input(*node_, 1).reshaped({dims_[0], 1, product(places), rank - 2});
        const term y = sample(x.reshaped({dims_[0], dims_[1], product(sublist(dims_, 2))}), points, 2, 0);
        return y.reshaped(join(sublist(dims_, 0, 2), places)).to(node_->input(0)->type());
    }

private:
    /// Interpolates along the dimensions from `axis` on. `offset` is the row-major index within those before it.
    term sample(const term& x, const term& points, std::size_t axis, const term& offset) const {
        const std::vector<expr> result{dims_[0], dims_[1], points.dims()[2]};
        if (axis == dims_.size())
            return {*node_,
                    node_->add(make_op("gather_elements", {{"axis", 2}}), x.get(), offset.broadcast(result).get())};

        const expr& length = dims_[axis];
        const std::size_t k = dims_.size() - 1 - axis;
        const term unit = points.slice(3, k, k + 1).reshaped(sublist(points.dims(), 0, 3)) + 1;
        const term point = corners_ ? unit * 0.5 * (length - 1) : (unit * length - 1) * 0.5;
        const auto read = [&](const term& place) {
            const term index = place.to(int64_type);
            const boundary reflection = corners_ ? boundary::reflect : boundary::mirror;
            const term inside = fold_index(index, length, padding_ == "reflection" ? reflection : boundary::edge);
            const term value = sample(x, points, axis + 1, axis == 2 ? inside : offset * length + inside);
            return padding_ == "zeros" ? where(equal(inside, index), value, 0) : value;
        };
        if (mode_ == "nearest")
            return read(nearbyint(point));

        const filter kernel{mode_.ends_with("cubic")};
        const term below = floor(point);
        const auto tap = [&](std::int64_t step) {
            const term place = below + expr{step};
            return read(place) * kernel.weight(place - point).to(x.type());
        };
        term total = tap(1 - kernel.radius());
        for (std::int64_t step = 2 - kernel.radius(); step <= kernel.radius(); ++step)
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
