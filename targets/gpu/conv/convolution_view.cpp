#include "targets/gpu/conv/convolution_view.hpp"

#include "passes/analysis/graph_facts.hpp"

namespace ingot::gpu {

std::optional<convolution_view> convolution_view::of(const codegen::fused_kernel& source) {
    const std::vector<instruction_ref>& cores = source.domain().cores();
    std::vector<instruction_ref> views{cores.at(0)->input(0)};
    while (is_rearrangement(views.back()))
        views.push_back(views.back()->input(0));
    instruction_ref unfolded = views.back();
    const std::vector<expr>& matrices = views.front()->dims();
    const std::vector<expr>& dims = unfolded->dims();
    const auto* slide = unfolded->get_operator().get_if<op::unfold>();
    if (slide == nullptr || cores.size() > 1 || cores[0]->inputs().size() > 2 || matrices.size() > 3 ||
        dims.size() != 2 + (2 * slide->lengths.size()) || !dims[1].is_constant() ||
        unfolded->get_shape().element_count() == 0)
        return std::nullopt;

    convolution_view found{unfolded->input(0), *slide, {matrices.begin(), matrices.end() - 2}};
    const expr groups = product(found.groups);
    if (!groups.is_constant() || dims[1] % groups != 0)
        return std::nullopt;
    found.channels = (dims[1] / groups).constant();
    const std::size_t axes = slide->lengths.size();
    std::vector<std::int64_t> row_axes = identity_permutation(axes + 2);
    row_axes.erase(row_axes.begin() + 1);
    found.positions = permute(dims, row_axes);
    if (matrices.end()[-2] != product(found.positions))
        return std::nullopt;

    tensor_index wanted = index_symbols("#w", dims);
    tensor_index index = index_symbols("#group", found.groups);
    const expr channel = expr::index("#channel", found.channels);
    wanted[1] = linearize(index, found.groups) * found.channels + channel;
    const expr tap = linearize({wanted.begin() + 2 + axes, wanted.end()}, {dims.begin() + 2 + axes, dims.end()});
    index.insert(index.end(), {linearize(permute(wanted, row_axes), found.positions), tap * found.channels + channel});
    for (instruction_ref view : std::span{views}.first(views.size() - 1))
        index =
            view->get_operator().source_of({view->input_shapes(), view->get_shape(), index, {}}).sources.at(0).index;
    return index == wanted ? std::optional{found} : std::nullopt;
}

} // namespace ingot::gpu
