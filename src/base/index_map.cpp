#include "src/base/expr_node.hpp"

#include <ingot/index_map.hpp>

#include <algorithm>
#include <numeric>

namespace ingot {

expr linearize(const tensor_index& index, std::span<const expr> dims) {
    expr offset = 0;
    for (std::size_t i = 0; i < dims.size(); ++i)
        if (dims[i] != 1)
            offset = recombine(offset * dims[i] + index.at(i));
    return offset;
}

tensor_index delinearize(const expr& offset, std::span<const expr> dims) {
    tensor_index index(dims.size());
    const auto outermost =
        static_cast<std::size_t>(std::ranges::find_if(dims, [](const expr& dim) { return dim != 1; }) - dims.begin());
    expr rest = offset;
    for (std::size_t i = dims.size(); i-- > outermost;) {
        index[i] = i == outermost ? rest : rest % dims[i];
        if (i != outermost)
            rest = rest / dims[i];
    }
    return index;
}

tensor_index reshape_index(const tensor_index& index, std::span<const expr> from, std::span<const expr> to) {
    tensor_index result;
    // Cuts both lists wherever the dimensions so far have the same product, and maps each piece on its own.
    std::size_t from_start = 0;
    const auto map_piece = [&](std::size_t from_end, std::size_t to_end) {
        const auto part = std::span{index}.subspan(from_start, from_end - from_start);
        const expr offset = linearize({part.begin(), part.end()}, from.subspan(from_start, part.size()));
        const tensor_index piece = delinearize(offset, to.subspan(result.size(), to_end - result.size()));
        result.insert(result.end(), piece.begin(), piece.end());
        from_start = from_end;
    };
    expr from_count = 1;
    for (std::size_t i = 0; i < from.size(); ++i) {
        from_count = from_count * from[i];
        expr to_count = 1;
        for (std::size_t j = result.size(); j < to.size() && from_count != 1; ++j) {
            to_count = to_count * to[j];
            if (to_count == from_count) {
                map_piece(i + 1, j + 1);
                from_count = 1;
            }
        }
    }
    map_piece(from.size(), to.size());
    return result;
}

tensor_index index_symbols(const std::string& prefix, std::span<const expr> dims) {
    tensor_index index;
    for (const expr& dim : dims)
        index.push_back(expr::index(prefix + std::to_string(index.size()), dim));
    return index;
}

std::vector<std::int64_t> inverse_permutation(const std::vector<std::int64_t>& order) {
    std::vector<std::int64_t> inverse(order.size());
    for (std::size_t i = 0; i < order.size(); ++i)
        inverse.at(static_cast<std::size_t>(order[i])) = static_cast<std::int64_t>(i);
    return inverse;
}

std::vector<std::int64_t> identity_permutation(std::size_t rank) {
    std::vector<std::int64_t> order(rank);
    std::iota(order.begin(), order.end(), 0);
    return order;
}

} // namespace ingot
