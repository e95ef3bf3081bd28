#include "targets/gpu/passes/convolve_repeats.hpp"

#include "passes/analysis/attribute_of.hpp"
#include "passes/analysis/graph_element.hpp"
#include "passes/analysis/graph_facts.hpp"
#include "passes/simplify/expose_products.hpp"
#include "src/base/expr_node.hpp"
#include "src/ops/primitives.hpp"

#include <ingot/builder.hpp>

#include <algorithm>
#include <ranges>

namespace ingot::passes {
namespace {

using integers = std::vector<std::int64_t>;

/// An image, and how often a view of it repeats each pixel along each axis.
struct repetition {
    instruction_ref image = nullptr;
    /// The conversions on the way, from the last to the first.
    std::vector<instruction_ref> converts;
    integers times;
};

/// `views` lead from the image to the last of their results, which is their first.
std::optional<repetition> as_repetition(const std::vector<instruction_ref>& views) {
    repetition found{views.back()->input(0)};
    const std::vector<expr>& small = found.image->dims();
    const std::vector<expr>& large = views.front()->dims();
    if (small.size() != large.size() || small[0] != large[0] || small[1] != large[1])
        return std::nullopt;
    const tensor_index wanted = index_symbols("i", small);
    tensor_index index = wanted;
    for (std::size_t d = 2; d < small.size(); ++d) {
        const std::int64_t times = content(large[d]) / std::max<std::int64_t>(content(small[d]), 1);
        if (times < 1 || large[d] != small[d] * times)
            return std::nullopt;
        found.times.push_back(times);
        index[d] = index[d] * times + expr::index(to_text("repeat", d), times);
    }
    for (instruction_ref view : views)
        if (view->is<op::convert>())
            found.converts.push_back(view);
        else
            index = sources_of(view, index).at(0).index;
    return index == wanted ? std::optional{found} : std::nullopt;
}

std::optional<repetition> find_repetition(instruction_ref x) {
    constexpr std::size_t most_views = 16;
    std::optional<repetition> found;
    std::vector<instruction_ref> views;
    for (; (x->is<op::reshape>() || x->is<op::multibroadcast>() || x->is<op::convert>()) && views.size() < most_views;
         x = x->input(0)) {
        views.push_back(x);
        if (std::optional<repetition> longer = as_repetition(views))
            found = longer;
    }
    return found;
}

/// Each window of `times` neighbouring taps along an axis gives their sum, from the last window to the first.
std::vector<float> summed_taps(const std::vector<float>& weights, std::int64_t length, std::int64_t inner,
                               std::int64_t times) {
    const std::int64_t longer = length + times - 1;
    std::vector<float> sums(weights.size() / length * longer);
    for (std::int64_t outer = 0; outer < std::ssize(weights) / (length * inner); ++outer)
        for (std::int64_t tap = 0; tap < length; ++tap)
            for (std::int64_t to = length - 1 - tap; to < length - 1 - tap + times; ++to)
                for (std::int64_t i = 0; i < inner; ++i)
                    sums[(((outer * longer) + to) * inner) + i] += weights[(((outer * length) + tap) * inner) + i];
    return sums;
}

/// Those of the transposed convolution, but with the filters first. Nothing if one would not be finite.
std::optional<literal> merged_filters(instruction_ref weights, const integers& times) {
    std::vector<expr> dims = weights->dims();
    std::vector<float> values = literal{weights->eval()}.to_vector<float>();
    for (std::size_t d = 2; d < dims.size(); ++d) {
        values =
            summed_taps(values, dims[d].constant(), product(std::span{dims}.subspan(d + 1)).constant(), times[d - 2]);
        dims[d] = dims[d] + times[d - 2] - 1;
    }
    const double largest = format_of(weights->type()).largest;
    if (!std::ranges::all_of(values, [&](float x) { return std::abs(x) <= largest; }))
        return std::nullopt;
    return literal{shape{weights->type(), dims}, values};
}

bool rewrite(module& m, instruction_ref ins) {
    // With fewer, the time goes to memory.
    constexpr std::int64_t many_channels = 32;
    instruction_ref weights = ins->input(1);
    instruction_ref stored = weights->is<op::convert>() ? weights->input(0) : weights;
    const std::optional<repetition> found = find_repetition(ins->input(0));
    const auto is_one = [](std::int64_t x) { return x == 1; };
    if (!found || std::ranges::all_of(found->times, is_one) || !stored->is_literal() || !is_float(stored->type()) ||
        size_of(stored->type()) < 2 || size_of(weights->type()) < 2 || weights->type() == double_type ||
        weights->dims()[1] != found->image->dims()[1] ||
        min(weights->dims()[0], weights->dims()[1]).constant() < many_channels ||
        !std::ranges::all_of(attribute_of<integers>(ins, "stride"), is_one) ||
        !std::ranges::all_of(attribute_of<integers>(ins, "dilation"), is_one))
        return false;

    const std::size_t axes = found->times.size();
    std::vector<expr> borders = attribute_of<std::vector<expr>>(ins, "padding");
    borders.resize(std::max(borders.size(), axes));
    std::vector<expr> crops(2 * axes);
    for (std::size_t i = 0; i < axes; ++i) {
        const expr reach = weights->dims()[i + 2] - 1;
        crops[i] = reach - borders[i];
        crops[axes + i] = reach - borders[borders.size() - axes + i];
        // Otherwise some phases would have a tap of zeros, which makes a NaN of an infinite pixel.
        if (reach % found->times[i] != 0 || (reach == 0 && found->times[i] > 1) ||
            !proved(less(0, found->image->dims()[i + 2])))
            return false;
    }
    const std::optional<literal> filters = merged_filters(weights, found->times);
    if (!filters)
        return false;
    builder b{m, ins};
    instruction_ref image = found->image;
    for (instruction_ref convert : std::views::reverse(found->converts))
        image = b.add(convert->get_operator(), image);
    integers order = identity_permutation(axes + 2);
    std::swap(order[0], order[1]);
    m.replace_instruction(ins, make_op("transposed_convolution", {{"padding", crops}, {"stride", found->times}}), image,
                          b.transpose(b.constant(*filters), order));
    return true;
}

} // namespace

void convolve_repeats::apply(module& m) {
    m.ensure_return();
    bool has_changed = false;
    for (instruction_ref ins : m.instructions())
        has_changed = (ins->name() == "convolution" && rewrite(m, ins)) || has_changed;
    if (has_changed)
        expose_products{}.apply(m);
}

} // namespace ingot::passes
