// The ops of attention within windows, with relative positions, as Segment Anything has it.

#include "src/ir/op_registry.hpp"
#include "src/ops/building.hpp"
#include "src/ops/evaluation.hpp"
#include "src/ops/shape_rules.hpp"

#include <algorithm>

#include <ingot/generate.hpp>

namespace ingot::op {
namespace {

using enum pointwise_kind;

/// How square windows cover images of [batch, height, width, channels].
struct window_grid {
    expr batch;
    expr down;
    expr across;
    expr window;
    expr channels;

    window_grid(const std::vector<expr>& images, std::int64_t side)
        : batch(images[0]), down(ceil_div(images[1], side)), across(ceil_div(images[2], side)), window(side),
          channels(images[3]) {}

    std::vector<expr> windows() const { return {batch * down * across, window, window, channels}; }
    std::vector<expr> padded() const { return {batch, down * window, across * window, channels}; }
};

/// Takes [batch, down, window, across, window, channels] to [batch, down, across, window, window, channels] and back.
instruction_ref swap_rows_and_windows(builder& b, instruction_ref x, const std::vector<expr>& dims) {
    return b.transpose(b.reshape(x, dims), {0, 1, 3, 2, 4, 5});
}

/// Calls `copy` with the offset of each pixel in the images, its offset in the windows, and its size, all in bytes.
template <class Copy>
void for_each_pixel(const shape& images, std::int64_t window, const Copy& copy) {
    const window_grid grid{images.dims(), window};
    const std::int64_t size = grid.channels.constant() * static_cast<std::int64_t>(size_of(images.type()));
    std::int64_t next = 0;
    for_each_index(sublist(extents_of(images), 0, 3), [&](const integer_list& at) {
        const std::int64_t number =
            (at[0] * grid.down.constant() + at[1] / window) * grid.across.constant() + at[2] / window;
        copy(next++ * size, ((number * window + at[1] % window) * window + at[2] % window) * size, size);
    });
}

/// Cuts [batch, height, width, channels] into square windows, padded with zeros at the bottom and right.
struct win_part {
    static constexpr std::string_view name = "win_part";
    std::int64_t window = 1;

    static auto reflect(auto& self) { return fields(field("window", self.window)); }

    shape compute_shape(const input_shapes& inputs) const {
        const shape& images = only_input(inputs);
        expect_rank(inputs, 0, 4);
        expect_positive("window", {window}, 1);
        return images.with_dims(window_grid{images.dims(), window}.windows());
    }

    argument evaluate(const shape& output, const input_values& inputs) const {
        argument result = fill_argument(output, 0);
        for_each_pixel(inputs[0].get_shape(), window, [&](auto in_image, auto in_window, auto size) {
            std::copy_n(inputs[0].data() + in_image, size, result.data() + in_window);
        });
        return result;
    }

    instruction_ref decompose(builder& b, const input_refs& inputs) const {
        const window_grid grid{inputs[0]->dims(), window};
        instruction_ref padded = pad_to(b, inputs[0], grid.padded());
        return b.reshape(
            swap_rows_and_windows(b, padded, {grid.batch, grid.down, window, grid.across, window, grid.channels}),
            grid.windows());
    }
};

/// The inverse of `win_part`, which drops the padding.
struct win_unpart {
    static constexpr std::string_view name = "win_unpart";
    std::int64_t window = 1;
    expr height = 1;
    expr width = 1;

    static auto reflect(auto& self) {
        return fields(field("window", self.window), field("height", self.height), field("width", self.width));
    }

    expr windows_per_image() const { return ceil_div(height, window) * ceil_div(width, window); }
    std::vector<expr> images(const shape& windows) const {
        return {windows.dims()[0] / windows_per_image(), height, width, windows.dims()[3]};
    }

    shape compute_shape(const input_shapes& inputs) const {
        const shape& windows = only_input(inputs);
        expect_rank(inputs, 0, 4);
        expect_positive("window", {window}, 1);
        inputs.require(both(ingot::less(0, height), ingot::less(0, width)), "'height' and 'width' must be positive");
        inputs.require(both(ingot::equal(windows.dims()[1], window), ingot::equal(windows.dims()[2], window)), windows,
                       " must hold windows of ", window, " by ", window);
        inputs.require(ingot::equal(windows.dims()[0] % windows_per_image(), 0), windows, " must hold ",
                       windows_per_image(), " windows for each image");
        return windows.with_dims(images(windows));
    }

    argument evaluate(const shape& output, const input_values& inputs) const {
        argument result{output};
        for_each_pixel(output, window, [&](auto in_image, auto in_window, auto size) {
            std::copy_n(inputs[0].data() + in_window, size, result.data() + in_image);
        });
        return result;
    }

    instruction_ref decompose(builder& b, const input_refs& inputs) const {
        const std::vector<expr> dims = images(inputs[0]->get_shape());
        const window_grid grid{dims, window};
        instruction_ref rows =
            swap_rows_and_windows(b, inputs[0], {grid.batch, grid.down, grid.across, window, window, grid.channels});
        return crop_to(b, b.reshape(rows, grid.padded()), dims);
    }
};

/// Gives each pair of a query's and a key's position the row of a table [length, channels] for their distance.
/// A table that does not have one row for each distance is first resized linearly, with half-pixel centres.
struct get_rel_pos {
    static constexpr std::string_view name = "get_rel_pos";
    expr q_size = 1;
    expr k_size = 1;

    static auto reflect(auto& self) { return fields(field("q_size", self.q_size), field("k_size", self.k_size)); }

    expr distances() const { return 2 * ingot::max(q_size, k_size) - 1; }

    shape compute_shape(const input_shapes& inputs) const {
        const shape& table = only_input(inputs, type_class::floats);
        expect_rank(inputs, 0, 2);
        inputs.require(both(ingot::less(0, q_size), ingot::less(0, k_size)), "'q_size' and 'k_size' must be positive");
        inputs.require(ingot::less(0, table.dims()[0]), "the table ", table, " must have a row");
        return table.with_dims({q_size, k_size, table.dims()[1]});
    }

    std::int64_t distance(std::int64_t query, std::int64_t key) const {
        const auto scaled = [](std::int64_t position, const expr& own, const expr& other) {
            const double ratio = static_cast<double>(other.constant()) / static_cast<double>(own.constant());
            return round_to(float_type, static_cast<double>(position) * round_to(float_type, std::max(ratio, 1.0)));
        };
        const double sum = scaled(query, q_size, k_size) + scaled(k_size.constant() - 1 - key, k_size, q_size);
        return static_cast<std::int64_t>(round_to(float_type, sum));
    }

    argument evaluate(const shape& output, const input_values& inputs) const {
        const elements<double> table{inputs[0]};
        const std::int64_t length = extents_of(inputs[0].get_shape())[0];
        const std::int64_t channels = extents_of(output)[2];
        const std::int64_t keys = k_size.constant();
        const std::int64_t rows = distances().constant();
        return tabulate(output, [&](std::int64_t i) {
            const auto row = [&](std::int64_t r) { return table[std::min(r, length - 1) * channels + i % channels]; };
            const std::int64_t wanted = distance(i / channels / keys, i / channels % keys);
            const auto [first, rest] = std::div(std::max<std::int64_t>((2 * wanted + 1) * length - rows, 0), 2 * rows);
            const double share = static_cast<double>(rest) / static_cast<double>(2 * rows);
            return rest == 0 ? row(first) : row(first) * (1 - share) + row(first + 1) * share;
        });
    }

    /// The int64 [q_size, k_size] of rows in the resized table.
    instruction_ref build_distances(builder& b, bool resizes) const {
        // What follows from a literal is folded, where the arithmetic would take a kernel of its own.
        if (q_size.is_constant() && k_size.is_constant() && (resizes || q_size != k_size)) {
            const std::int64_t keys = k_size.constant();
            const shape pairs{int64_type, std::vector{q_size, k_size}};
            return b.constant(literal{tabulate(pairs, [&](std::int64_t i) { return distance(i / keys, i % keys); })});
        }
        instruction_ref query = positions_along(b, {q_size, k_size}, 0);
        instruction_ref key = apply(b, sub, size_like(b, query, k_size - 1), positions_along(b, query->dims(), 1));
        if (q_size == k_size)
            return apply(b, add, query, key);
        const auto scaled = [&](instruction_ref position, const expr& own, const expr& other) {
            instruction_ref x = b.convert(position, float_type);
            instruction_ref ratio = apply(b, div, size_like(b, x, ingot::max(own, other)), size_like(b, x, own));
            // The maximum changes no value, but keeps a fused multiply-add from skipping the product's rounding.
            return apply(b, max, apply(b, mul, x, ratio), b.scalar_like(x, 0));
        };
        return b.convert(apply(b, add, scaled(query, q_size, k_size), scaled(key, k_size, q_size)), int64_type);
    }

    instruction_ref decompose(builder& b, const input_refs& inputs) const {
        instruction_ref table = inputs[0];
        const expr& length = table->dims()[0];
        const bool resizes = length != distances();
        instruction_ref wanted = build_distances(b, resizes);
        if (!resizes)
            return b.add(gather{0}, table, wanted);

        // A row's place in the table is a fraction, with twice the number of distances as its denominator.
        const auto with = [&](pointwise_kind kind, instruction_ref x, const expr& size) {
            return apply(b, kind, x, size_like(b, x, size));
        };
        instruction_ref place = with(add, with(mul, wanted, 2 * length), length - distances());
        place = with(max, place, 0);
        instruction_ref first = with(div, place, 2 * distances());
        instruction_ref low = widen(b, b.add(gather{0}, table, first));
        instruction_ref high = widen(b, b.add(gather{0}, table, with(min, with(add, first, 1), length - 1)));
        instruction_ref share = with(div, b.convert(with(mod, place, 2 * distances()), low->type()), 2 * distances());
        share = b.broadcast(b.reshape(share, {q_size, k_size, 1}), low->dims());
        instruction_ref mixed = apply(b, add, apply(b, mul, low, apply(b, sub, b.scalar_like(share, 1), share)),
                                      apply(b, mul, high, share));
        return b.convert(apply(b, where, with(equal, share, 0), low, mixed), table->type());
    }
};

/// (scores [n, qh * qw, kh * kw], rel_h [n, qh, qw, kh], rel_w [n, qh, qw, kw]) adds to each score the term of its
/// key's row and that of its key's column.
struct add_rel_pos {
    static constexpr std::string_view name = "add_rel_pos";

    static shape compute_shape(const input_shapes& inputs) {
        inputs.expect_count(3);
        const shape& scores = input_of(inputs, 0, type_class::floats);
        expect_rank(inputs, 0, 3);
        for (const std::size_t i : {1, 2}) {
            expect_same_type(inputs, 0, i);
            expect_rank(inputs, i, 4);
        }
        const std::vector<expr>& h = inputs[1].dims();
        const std::vector<expr>& w = inputs[2].dims();
        const std::vector<expr> implied{h[0], h[1] * h[2], h[3] * w[3]};
        for (std::size_t d = 0; d < 3; ++d) {
            inputs.require(ingot::equal(h[d], w[d]), inputs[1], " and ", inputs[2],
                           " must share their first 3 dimensions");
            inputs.require(ingot::equal(scores.dims()[d], implied[d]), "the scores ", scores, " must be ", implied);
        }
        return scores;
    }

    static argument evaluate(const shape& output, const input_values& inputs) {
        const elements<double> scores{inputs[0]};
        const elements<double> by_row{inputs[1]};
        const elements<double> by_column{inputs[2]};
        const std::int64_t rows = extents_of(inputs[1].get_shape())[3];
        const std::int64_t columns = extents_of(inputs[2].get_shape())[3];
        return tabulate(output, [&](std::int64_t i) {
            return scores[i] + by_row[i / columns] + by_column[i / (rows * columns) * columns + i % columns];
        });
    }

    static instruction_ref decompose(builder& b, const input_refs& inputs) {
        const std::vector<expr>& dims = inputs[0]->dims();
        const expr& rows = inputs[1]->dims()[3];
        const expr& columns = inputs[2]->dims()[3];
        const auto spread = [&](instruction_ref term, const expr& down, const expr& across) {
            instruction_ref keys = b.reshape(widen(b, term), {dims[0], dims[1], down, across});
            return b.reshape(b.broadcast(keys, {dims[0], dims[1], rows, columns}), dims);
        };
        instruction_ref sum = apply(b, add, widen(b, inputs[0]), spread(inputs[1], rows, 1));
        return b.convert(apply(b, add, sum, spread(inputs[2], 1, columns)), inputs[0]->type());
    }
};

const op_registration registered{win_part{}, win_unpart{}, get_rel_pos{}, add_rel_pos{}};

} // namespace
} // namespace ingot::op
