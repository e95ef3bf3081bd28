// The ops that put windows back into an image, or take them from other places than a convolution does.

#include "src/onnx/importers/products.hpp"
#include "src/onnx/importers/window_attributes.hpp"
#include "src/ops/shape_rules.hpp"

namespace ingot::onnx {
namespace {

using op::join;
using op::sublist;

/// Each element of the image sums over the places in a window at which it can lie.
term import_col2im(node& n) {
    const std::vector<expr> image = n.lengths(1);
    const std::vector<expr> block = n.lengths(2);
    const std::size_t count = image.size();
    if (count == 0 || block.size() != count || refuted(less(0, product(block))))
        fail("the image ", image, " and the block ", block, " must have the same rank, and the block some elements");
    const window_attributes window{n, block};
    const std::vector<expr> dims = n.input_of_rank(0, 3)->dims();
    const expr channels = dims[1] / max(product(block), 1);

    expr blocks = 1;
    term element = positions(n, product(block)).reshaped(block);
    term is_missing{n, n.scalar(bool_type, 0)};
    for (std::size_t k = 0; k < count; ++k) {
        const expr places = window.places(k, block[k], image[k]);
        const term start = positions(n, image[k]).placed_at(k, 2 * count) + window.padding[k] -
                           positions(n, block[k]).placed_at(count + k, 2 * count) * expr{window.dilation[k]};
        const term place = start / expr{window.stride[k]};
        is_missing = is_missing | (start < 0) | (start % expr{window.stride[k]} > 0) | (place > places - 1);
        element = element * places + clamp(place, 0, places - 1);
        blocks = blocks * places;
    }
    const term columns = input_term(n, 0)
                             .reshaped({dims[0], channels, product(block), blocks})
                             .reshaped({dims[0], channels, product(block) * blocks});
    const bool is_logical = columns.type() == bool_type;
    const operation sum = op::reduce{is_logical ? op::reduce_kind::max : op::reduce_kind::sum,
                                     op::axes_between(2 + count, 2 + 2 * count)};
    return where(is_missing, 0, columns.gather(2, element))
        .then(sum)
        .reshaped(join(std::vector{dims[0], channels}, image));
}

term import_max_unpool(node& n) {
    const auto lengths = n.required<integer_list>("kernel_shape");
    op::expect_positive("kernel_shape", lengths, lengths.size());
    const window_attributes window{n, {lengths.begin(), lengths.end()}};
    const term x{n, n.input_of_rank(0, lengths.size() + 2)};
    std::vector<expr> dims = x.dims();
    for (std::size_t k = 0; k < lengths.size(); ++k)
        dims[k + 2] =
            (dims[k + 2] - 1) * window.stride[k] + lengths[k] - window.padding[k] - window.padding[lengths.size() + k];
    if (n.has_input(2))
        dims = n.lengths(2);
    if (dims.size() != x.dims().size())
        fail("the output's dimensions ", dims, " must have the rank of ", x.get()->get_shape());
    const std::vector<expr> flat{product(x.dims())};
    return term{n, n.add(make_op("scatter_elements"), n.broadcast(n.scalar(x.type(), 0), {product(dims)}),
                         n.reshape(n.input(1), flat), x.reshaped(flat).get())}
        .reshaped(dims);
}

/// Interpolates `rows` along the image's dimensions from `k` on, with zeros outside it. `offset` is the row-major
/// index within those before it.
term interpolate(const term& rows, const std::vector<expr>& image, const std::vector<term>& points, std::size_t k,
                 const term& offset) {
    if (k == image.size())
        return rows.gather(0, offset);
    const auto tap = [&](const term& place) {
        const term index = place.to(int64_type);
        const term inside = fold_index(index, image[k], boundary::edge);
        const term value = interpolate(rows, image, points, k + 1, offset * image[k] + inside);
        return where(equal(inside, index), value * (1 - abs(place - points[k])), 0);
    };
    const term below = floor(points[k]);
    return tap(below) + tap(below + 1);
}

/// The samples are laid out as [batch, offset groups, channels of one, window, places], and then multiplied.
term import_deform_conv(node& n) {
    constexpr std::size_t most_dimensions = 4;
    const term x = real_input(n, 0);
    const std::vector<expr> image = spatial_dims(x.get());
    const std::size_t count = image.size();
    instruction_ref weights = with_kernel_shape(n, n.input_of_rank(1, count + 2));
    const std::vector<expr> lengths = spatial_dims(weights);
    const window_attributes window{n, lengths};
    const std::int64_t groups = n.integer_or("group", 1);
    const std::int64_t offset_groups = n.integer_or("offset_group", 1);
    if (groups < 1 || offset_groups < 1 || count > most_dimensions)
        fail("'group' and 'offset_group' must be at least 1, and the spatial dimensions at most ", most_dimensions);
    std::vector<expr> places;
    for (std::size_t k = 0; k < count; ++k)
        places.push_back(window.places(k, lengths[k], image[k]));
    const expr batch = x.dims()[0];
    const expr channels = x.dims()[1];
    const std::vector<expr> grid{batch, offset_groups, 1, product(lengths), product(places)};

    const term offsets = real_input(n, 2).reshaped({batch, offset_groups, grid[3], count, grid[4]});
    std::vector<term> points;
    for (std::size_t k = 0; k < count; ++k) {
        const term regular = positions(n, lengths[k]).placed_at(k, 2 * count) * expr{window.dilation[k]} +
                             positions(n, places[k]).placed_at(count + k, 2 * count) * expr{window.stride[k]} -
                             window.padding[k];
        points.push_back(regular.broadcast(join(lengths, places)).reshaped(sublist(grid, 3)).to(x.type()) +
                         offsets.slice(3, k, k + 1).reshaped(grid));
    }
    const term planes = positions(n, batch * channels).reshaped({batch, offset_groups, channels / offset_groups, 1, 1});
    term samples = interpolate(x.reshaped({product(x.dims())}), image, points, 0, planes);
    if (n.has_input(4))
        samples = samples * real_input(n, 4).reshaped(grid);

    const element_type type = n.input(0)->type();
    const expr filters = weights->dims()[0];
    const expr depth = channels / groups * grid[3];
    const term y = matmul(n, n.reshape(weights, {groups, filters / groups, depth}),
                          samples.to(type).reshaped({batch, groups, depth, grid[4]}).get());
    return with_bias(n, y.reshaped(join(std::vector{batch, filters}, places)), 3);
}

const importer_registration registered{
    {"Col2Im", import_col2im},
    {"DeformConv", import_deform_conv},
    {"MaxUnpool", import_max_unpool},
};

} // namespace
} // namespace ingot::onnx
