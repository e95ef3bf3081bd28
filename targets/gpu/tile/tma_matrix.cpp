#include "targets/gpu/tile/tma_matrix.hpp"

#include "src/ops/products/grouped_dot.hpp"

#include <algorithm>

namespace ingot::gpu {

struct tma_matrix::element {
    element(const std::vector<expr>& matrices, const expr& lines, const expr& length)
        : batch(index_symbols("#batch", matrices)), lines(lines), length(length), line(expr::index("#line", lines)),
          along(expr::index("#along", length)) {}

    tensor_index batch;
    expr lines;
    expr length;
    expr line;
    expr along;
};

std::optional<tma_matrix> tma_matrix::find(codegen::tma_tensor tensor, element_type type, const element& at,
                                           const expr& offset, const expr& buffer_size) {
    if (at.along.is_constant())
        return std::nullopt;
    const auto piece = runtime::tensor_map::alignment / static_cast<std::int64_t>(size_of(type));
    const expr rest = recombine(offset) - at.along;
    const bool is_one_line = at.line.is_constant();
    const expr start = is_one_line ? rest : rest.substitute(at.line, 0);
    const expr pitch = is_one_line ? ceil_div(at.length, piece) * piece : rest.substitute(at.line, 1) - start;
    if (rest.depends_on(at.along) || has_index(pitch) || rest != start + pitch * at.line || pitch == 0 ||
        !is_nonnegative(pitch) || content(pitch) % piece != 0 || content(start) % piece != 0)
        return std::nullopt;

    tma_matrix found;
    found.straddles_lines_ = pitch.is_constant() && pitch.constant() > 8 * piece && pitch.constant() % (8 * piece) != 0;
    tensor.sizes = {at.length, at.lines};
    tensor.strides = {1, pitch};
    if (has_index(start)) {
        // However the batch's indices make the offset, it is one coordinate in steps of their common factor.
        const std::int64_t step = content(start);
        tensor.sizes.push_back(ceil_div(buffer_size, step));
        tensor.strides.emplace_back(step);
        found.batch_ = at.batch;
        found.matrix_ = start / step;
    } else {
        tensor.offset = start;
    }
    found.tensor_ = std::move(tensor);
    return found;
}

std::optional<tma_matrix> tma_matrix::of_input(const codegen::fused_kernel& source, instruction_ref ins,
                                               const std::vector<expr>& batch, const expr& lines, const expr& length,
                                               const locator& locate) {
    const element at{batch, lines, length};
    const auto read = source.find_direct_read(ins, {locate(at.batch, at.line, at.along)});
    if (!read || !proved(read->valid))
        return std::nullopt;
    return find({.what = codegen::kernel_parameter::kind::input, .index = read->input}, ins->type(), at, read->offset,
                source.buffer_sizes().at(read->input));
}

std::optional<tma_matrix> tma_matrix::of_chosen_input(const codegen::fused_kernel& source, instruction_ref ins,
                                                      const std::vector<expr>& batch, const expr& lines,
                                                      const expr& length, const locator& locate) {
    element at{batch, lines, length};
    std::vector<instruction_ref> views;
    bool follows_batch = true;
    expr chosen;
    const auto read = source.find_direct_read(
        ins, {locate(at.batch, at.line, at.along)},
        [&](instruction_ref view, std::size_t, const codegen::position& where, const expr& extent) {
            views.push_back(view);
            follows_batch = where.index == at.batch;
            return chosen = expr::index("#chosen", extent);
        });
    if (!read || !proved(read->valid) || views.size() != 1 || !views[0]->is<op::gather_matrices>() || !follows_batch)
        return std::nullopt;
    at.batch = {chosen};
    std::optional<tma_matrix> found = find({.what = codegen::kernel_parameter::kind::input, .index = read->input},
                                           ins->type(), at, read->offset, source.buffer_sizes().at(read->input));
    if (found)
        found->chooser_ = views[0];
    return found;
}

tensor_index tma_matrix::find_matrix(codegen::emitter& body, const tensor_index& batch) const {
    if (chooser_ == nullptr)
        return batch;
    return {body.emit_lookup(chooser_, 1, {batch}, chooser_->input(0)->dims()[0])};
}

std::optional<tma_matrix> tma_matrix::of_output(const codegen::fused_kernel& source, const std::vector<expr>& batch,
                                                const expr& rows, const expr& columns) {
    instruction_ref output = source.outputs().front();
    const std::size_t size = size_of(output->type());
    const element at{batch, rows, columns};
    tensor_index index = at.batch;
    index.insert(index.end(), {at.line, at.along});
    if (source.outputs().size() != 1 || size > 4 || output->type() == bool_type ||
        content(at.length * size) % runtime::tensor_map::alignment != 0 ||
        !proved(source.domain().condition_of(output, index)))
        return std::nullopt;
    return find({.what = codegen::kernel_parameter::kind::output}, output->type(), at,
                source.output_offset(0, source.domain().index_of(output, index)), source.buffer_sizes().back());
}

bool tma_matrix::has_short_coordinates(const expr& short_size) const {
    return std::ranges::all_of(tensor_.sizes, [&](const expr& size) {
        return size == short_size || size.range().high <= std::int64_t{1} << 30;
    });
}

kernel::buffer tma_matrix::add_descriptor(codegen::emitter& body, int line_elements, int lines) const {
    codegen::tma_tensor tensor = tensor_;
    tensor.box = {line_elements, lines, 1};
    return body.add_tensor_map(tensor);
}

kernel::values tma_matrix::corner(codegen::index_values& indices, const tensor_index& batch, const expr& line,
                                  const expr& along) const {
    const expr matrix = matrix_.transform([&](const expr& symbol) {
        const auto own = std::ranges::find(batch_, symbol);
        return own == batch_.end() ? symbol : batch[static_cast<std::size_t>(own - batch_.begin())];
    });
    kernel::values all;
    for (const expr& coordinate : {along, line, matrix})
        all.push_back(indices.word(coordinate));
    all.resize(tensor_.sizes.size());
    return all;
}

} // namespace ingot::gpu
