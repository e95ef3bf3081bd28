#include "src/base/expr_node.hpp"

#include <ingot/index_map.hpp>

#include <algorithm>
#include <numeric>
#include <utility>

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

std::vector<reshape_piece> reshape_pieces(std::span<const expr> from, std::span<const expr> to) {
    std::vector<reshape_piece> pieces;
    expr from_count = 1;
    for (std::size_t i = 0; i < from.size();) {
        from_count = from_count * from[i++];
        expr to_count = 1;
        for (std::size_t j = 0; j < to.size() && from_count != 1;) {
            to_count = to_count * to[j++];
            if (to_count == from_count) {
                pieces.push_back({from.first(i), to.first(j)});
                from = from.subspan(std::exchange(i, 0));
                to = to.subspan(j);
                from_count = 1;
            }
        }
    }
    pieces.push_back({from, to});
    return pieces;
}

tensor_index reshape_index(const tensor_index& index, std::span<const expr> from, std::span<const expr> to) {
    tensor_index result;
    auto next = index.begin();
    for (const reshape_piece& piece : reshape_pieces(from, to)) {
        const tensor_index part(next, next + std::ssize(piece.from));
        std::ranges::copy(delinearize(linearize(part, piece.from), piece.to), std::back_inserter(result));
        next += std::ssize(part);
    }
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
