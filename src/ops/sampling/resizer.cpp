#include "src/ops/sampling/resizer.hpp"

namespace ingot::op {

namespace {

/// Where each element of the output lies in the input.
term points(builder& b, const std::string& transform, const resized_axis& along) {
    const term i = positions(b, along.to).to(along.coordinate_type());
    if (transform == "asymmetric")
        return along.unscaled(i);
    if (transform == "align_corners")
        return i * (along.from - 1) / max(along.to - 1, 1);
    if (transform == "tf_half_pixel_for_nn")
        return along.unscaled(i + 0.5);
    if (transform == "half_pixel_symmetric")
        return (along.unscaled(2 * i + (1 - along.to)) + (along.from - 1)) * 0.5;
    const term centered = along.unscaled(i + 0.5) - 0.5;
    return transform == "pytorch_half_pixel" ? centered * less(1, along.to) : centered;
}

term cropped_points(builder& b, const resizer& resize, std::size_t k) {
    const resized_axis& along = resize.axes[k];
    const term region = resize.region->reshaped({2 * resize.axes.size()}).to(double_type);
    const term start = region.slice(0, k, k + 1);
    const term end = region.slice(0, resize.axes.size() + k, resize.axes.size() + k + 1);
    // A single element lies in the middle.
    const term halves = (2 * positions(b, along.to) + equal(along.to, 1)).to(double_type);
    const term part = halves / (2 * max(along.to - 1, 1));
    return (start * (1 - part) + end * part) * (along.from - 1);
}

term nearest_index(std::string rule, const resized_axis& along, const term& point) {
    if (rule == "by_scale" && along.given) {
        const term whole = where(*along.given < 1, ceil(point), floor(point));
        return fold_index(whole.to(int64_type), along.from, boundary::edge);
    }
    if (rule == "by_scale")
        rule = along.factor.value_or(1) < 1 ? "ceil" : "floor";
    const term moved = rule == "round_prefer_floor" ? point - 0.5 : rule == "round_prefer_ceil" ? point + 0.5 : point;
    const term whole = rule == "ceil" || rule == "round_prefer_floor" ? ceil(moved) : floor(moved);
    return fold_index(whole.to(int64_type), along.from, boundary::edge);
}

/// `index` and `weights` have a row for each element of the output. A few columns need no reduction.
term weighted_sum(const term& x, const resized_axis& along, const term& index, const term& weights) {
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

term interpolate(builder& b, const resizer& resize, const term& x, const resized_axis& along, const term& point) {
    const filter kernel{resize.mode == "cubic", resize.cubic_slope};
    const expr radius = resize.antialias ? max(along.covered(kernel.radius()), kernel.radius()) : kernel.radius();
    const expr taps = 2 * radius;
    const term center = point.placed_at(0, 2);
    const term index = floor(center).to(int64_type) + (positions(b, taps) - (radius - 1));
    term distance = abs(index.to(center.type()) - center);
    if (resize.antialias)
        distance = min(distance, along.scaled(distance));
    term weights = kernel.weight(distance.to(x.type()));
    if (resize.exclude_outside)
        weights = where((index < 0) | (index > along.from - 1), 0, weights);
    if (resize.exclude_outside || resize.antialias)
        weights = weights / weights.sum({1});
    return weighted_sum(x, along, fold_index(index, along.from, boundary::edge), weights);
}

} // namespace

expr scaled_length(const size_source& sizes, const expr& length, const term& factor) {
    return sizes.read(floor(factor * length));
}

expr scaled_length(builder& b, const size_source& sizes, const expr& length, double factor) {
    constexpr std::int64_t finest = 256;
    if (std::isnan(factor) || factor <= 0 || factor > 1e6)
        fail("a scale is ", factor, " but must be above 0 and at most a million");
    if (const double steps = factor * finest; steps == std::floor(steps))
        return length * static_cast<std::int64_t>(steps) / finest;
    if (!length.is_constant())
        return scaled_length(sizes, length, term{b, b.scalar(float_type, factor)});
    return static_cast<std::int64_t>(static_cast<float>(length.constant()) * static_cast<float>(factor));
}

term resizer::build(builder& b, const term& input) const {
    const bool nearest = mode == "nearest";
    term x = nearest ? input : input.to(is_float(input.type()) ? compute_type(input.type()) : double_type);
    std::vector<term> outside;
    for (std::size_t i = 0; i < axes.size(); ++i) {
        const resized_axis& along = axes[i];
        if (along.is_unchanged() && !region && transform != "tf_half_pixel_for_nn")
            continue;
        const term point = region ? cropped_points(b, *this, i) : points(b, transform, along);
        x = nearest ? x.gather(along.axis, nearest_index(rounding, along, point))
                    : interpolate(b, *this, x, along, point);
        if (region)
            outside.push_back(((point < 0) | (point > along.from - 1)).placed_at(along.axis, x.dims().size()));
    }
    for (const term& each : outside)
        x = where(each, extrapolation, x);
    return x;
}

} // namespace ingot::op
