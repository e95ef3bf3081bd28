// Einsum becomes views, sums, and one matrix product for each input after the first.

#include "src/onnx/node.hpp"
#include "src/ops/shape_rules.hpp"

#include <algorithm>
#include <utility>

namespace ingot::onnx {
namespace {

using op::join;

/// One for each dimension: a letter, or for those of an ellipsis ..., -2, -1.
using labels = std::vector<int>;

constexpr std::string_view ellipsis = "...";

bool has(const labels& all, int label) { return std::ranges::find(all, label) != all.end(); }

template <class Test>
labels those_of(labels all, const Test& test) {
    std::erase_if(all, [&](int label) { return !test(label); });
    return all;
}

std::int64_t count_letters(std::string_view term) {
    return std::ranges::count_if(term, [](char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); });
}

/// An ellipsis in `term` stands for `unnamed` dimensions.
labels parse_term(std::string_view term, std::int64_t unnamed) {
    const std::size_t dots = std::min(term.find(ellipsis), term.size());
    const std::string_view rest = term.substr(std::min(dots + ellipsis.size(), term.size()));
    labels result(term.begin(), term.begin() + dots);
    if (count_letters(term) != std::ssize(result) + std::ssize(rest))
        fail("the term '", term, "' of the equation may have only letters and one ellipsis");
    for (std::int64_t left = dots < term.size() ? unnamed : 0; left > 0; --left)
        result.push_back(static_cast<int>(-left));
    return join(result, rest);
}

struct operand {
    instruction_ref value;
    labels axes;

    std::int64_t position(int label) const { return std::ranges::find(axes, label) - axes.begin(); }
    integer_list positions(const labels& some) const {
        integer_list found(some.size());
        std::ranges::transform(some, found.begin(), [&](int label) { return position(label); });
        return found;
    }
    std::vector<expr> dims(const labels& some) const { return permute(value->dims(), positions(some)); }
};

/// Keeps the diagonal of the dimensions that have the same label.
operand without_repeats(builder& b, const operand& x) {
    for (std::size_t second = 0; second < x.axes.size(); ++second) {
        const std::int64_t first = x.position(x.axes[second]);
        if (first == static_cast<std::int64_t>(second))
            continue;
        std::vector<expr> dims = x.value->dims();
        const expr length = std::exchange(dims[second], 1);
        // This reshape is refused unless the two dimensions are equal.
        std::vector<expr> square = x.value->dims();
        square[first] = length;
        dims[first] = length;
        instruction_ref diagonal = b.add(make_op("gather_elements", {{"axis", second}}), b.reshape(x.value, square),
                                         op::positions_along(b, dims, first));
        labels axes = x.axes;
        axes.erase(axes.begin() + static_cast<std::ptrdiff_t>(second));
        return without_repeats(b, {b.add(make_op("squeeze", {{"axes", second}}), diagonal), axes});
    }
    return x;
}

/// Sums over the dimensions that are not `needed`.
operand keep_only(builder& b, const operand& x, const labels& needed) {
    const integer_list summed = x.positions(those_of(x.axes, [&](int label) { return !has(needed, label); }));
    if (summed.empty())
        return x;
    const labels kept = those_of(x.axes, [&](int label) { return has(needed, label); });
    return {b.reshape(b.add(op::reduce{op::reduce_kind::sum, summed}, x.value), x.dims(kept)), kept};
}

/// The product of two operands, summed over the dimensions that both have and that are not `needed`.
operand contract(builder& b, const operand& left, const operand& right, const labels& needed) {
    const labels shared = those_of(left.axes, [&](int label) { return has(right.axes, label); });
    const labels batch = those_of(shared, [&](int label) { return has(needed, label); });
    const labels summed = those_of(shared, [&](int label) { return !has(needed, label); });
    const labels rows = those_of(left.axes, [&](int label) { return !has(shared, label); });
    const labels columns = those_of(right.axes, [&](int label) { return !has(shared, label); });

    const std::vector<expr> batch_dims = broadcast_dims(left.dims(batch), right.dims(batch));
    const std::vector<expr> summed_dims = broadcast_dims(left.dims(summed), right.dims(summed));
    const auto matrices = [&](const operand& x, const labels& order, const std::vector<expr>& down,
                              const std::vector<expr>& across) {
        instruction_ref ordered = b.transpose(x.value, x.positions(order));
        return b.reshape(b.broadcast(ordered, join(batch_dims, down, across)),
                         join(batch_dims, std::vector{product(down), product(across)}));
    };
    instruction_ref a = matrices(left, join(batch, rows, summed), left.dims(rows), summed_dims);
    instruction_ref c = matrices(right, join(batch, summed, columns), summed_dims, right.dims(columns));
    instruction_ref result = summed.empty() ? b.elementwise("mul", {a, c}) : b.add(op::dot{}, a, c);
    return {b.reshape(result, join(batch_dims, left.dims(rows), right.dims(columns))), join(batch, rows, columns)};
}

std::vector<operand> read_operands(node& n, std::string_view terms) {
    if (const auto count = static_cast<std::size_t>(std::ranges::count(terms, ',')) + 1; count != n.input_count())
        fail("the equation has ", count, " terms for ", n.input_count(), " inputs");
    std::vector<operand> operands;
    for (instruction_ref x : n.inputs()) {
        const std::string_view term = terms.substr(0, terms.find(','));
        terms.remove_prefix(std::min(term.size() + 1, terms.size()));
        operands.push_back({x, parse_term(term, std::ssize(x->dims()) - count_letters(term))});
        if (operands.back().axes.size() != x->dims().size())
            fail("the term '", term, "' of the equation does not fit ", x->get_shape());
    }
    return operands;
}

/// With no term for it, the result has the ellipsis, and then the letters that occur once, in order.
labels result_labels(const std::vector<operand>& operands, std::optional<std::string_view> term) {
    labels all;
    for (const operand& x : operands)
        all = join(all, x.axes);
    std::ranges::sort(all);
    const int unnamed = all.empty() ? 0 : std::max(-all.front(), 0);
    if (!term)
        return join(parse_term(ellipsis, unnamed),
                    those_of(all, [&](int label) { return label > 0 && std::ranges::count(all, label) == 1; }));
    labels result = parse_term(*term, unnamed);
    for (const int label : result)
        if (!has(all, label) || std::ranges::count(result, label) > 1)
            fail("the result '", *term, "' of the equation repeats a letter, or has one that no input has");
    return result;
}

instruction_ref import_einsum(node& n) {
    auto equation = n.required<std::string>("equation");
    std::erase(equation, ' ');
    const std::string_view text = equation;
    const std::size_t arrow = text.find("->");
    const std::vector<operand> operands = read_operands(n, text.substr(0, arrow));
    const labels wanted =
        result_labels(operands, arrow == std::string::npos ? std::nullopt : std::optional{text.substr(arrow + 2)});

    const auto needed_from = [&](std::size_t first) {
        labels needed = wanted;
        for (std::size_t i = first; i < operands.size(); ++i)
            needed = join(needed, operands[i].axes);
        return needed;
    };
    operand result = keep_only(n, without_repeats(n, operands[0]), needed_from(1));
    for (std::size_t i = 1; i < operands.size(); ++i) {
        const labels needed = needed_from(i + 1);
        result = contract(n, result, keep_only(n, without_repeats(n, operands[i]), join(needed, result.axes)), needed);
    }
    return n.transpose(result.value, result.positions(wanted));
}

const importer_registration registered{{"Einsum", import_einsum}};

} // namespace
} // namespace ingot::onnx
