#pragma once

#include <ingot/shape.hpp>

namespace ingot {

/// A position in a tensor: one expression for each dimension.
using tensor_index = std::vector<expr>;

/// One place from which a view may take an element.
struct index_source {
    std::size_t input = 0;
    tensor_index index;
    /// The conditions of a map's sources exclude each other.
    expr when = 1;
};

/// Where one element of a view's result comes from. Where no source's condition holds, it is `fill`.
struct index_map {
    std::vector<index_source> sources;
    double fill = 0;
};

/// What a view is asked: the source of its result's element at `index`.
struct index_query {
    const std::vector<shape>& inputs;
    const shape& output;
    const tensor_index& index;
    /// Stands for the integer at `index` of input number `input`, as a position along a dimension of `extent`:
    /// a negative one counts from the end, and one out of range is reported when the program runs.
    std::function<expr(std::size_t input, const tensor_index& index, const expr& extent)> lookup;
};

/// The row-major offset of `index`. It undoes `delinearize`, so a reshape and its inverse cost nothing.
expr linearize(const tensor_index& index, std::span<const expr> dims);
/// The index of a row-major offset that lies within `dims`.
tensor_index delinearize(const expr& offset, std::span<const expr> dims);
/// Neighbouring dimensions that a reshape regroups among themselves.
struct reshape_piece {
    std::span<const expr> from;
    std::span<const expr> to;
};
/// Cuts both lists wherever the dimensions so far have the same product.
std::vector<reshape_piece> reshape_pieces(std::span<const expr> from, std::span<const expr> to);
/// The index under `to` of the element at `index` under `from`. Dimensions that both have are left alone.
tensor_index reshape_index(const tensor_index& index, std::span<const expr> from, std::span<const expr> to);

/// A fresh index for each dimension, named `prefix` and its number.
tensor_index index_symbols(const std::string& prefix, std::span<const expr> dims);

/// Item `i` of the result is `items[order[i]]`.
template <class T>
std::vector<T> permute(const std::vector<T>& items, const std::vector<std::int64_t>& order) {
    std::vector<T> result;
    result.reserve(order.size());
    for (const std::int64_t i : order)
        result.push_back(items.at(static_cast<std::size_t>(i)));
    return result;
}
std::vector<std::int64_t> inverse_permutation(const std::vector<std::int64_t>& order);
std::vector<std::int64_t> identity_permutation(std::size_t rank);

} // namespace ingot
