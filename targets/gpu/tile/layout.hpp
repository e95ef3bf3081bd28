#pragma once

#include <ingot/expr.hpp>

/// A layout says which element of a matrix lies where: in a lane's register, or at an offset in shared memory.
///
/// All layouts that the hardware asks for are linear in the bits. Each bit of a lane's or an element's number has a
/// *basis*, which is a row and a column, and a number stands for the exclusive or of the bases of its set bits.
///
/// In the 16x8 accumulator of `mma.sync`, lane 4g + t holds (g, 2t), (g, 2t + 1), (g + 8, 2t) and (g + 8, 2t + 1):
///
///     bit of the lane      1      2      4      8      16        bit of the element    1      2
///     basis              (0,2)  (0,4)  (1,0)  (2,0)  (4,0)                           (0,1)  (8,0)
///
/// So element 3 of lane 6 is at (0,4) ^ (1,0) ^ (0,1) ^ (8,0) = (9,5). A basis of (0,0) repeats the data. In a
/// *fragment*, as here, no two bases share a bit, so the exclusive or is a sum.
///
/// A *swizzle* has no lanes, and an element's number is its offset. With four elements to a row, the bases (0,1),
/// (0,2), (1,0) and (2,0) are row-major order. With (1,2) in place of (1,0), odd rows have their halves exchanged:
/// offset 5 is at (0,1) ^ (1,2) = (1,3). The same column of neighbouring rows then lies in other banks.
namespace ingot::gpu {

/// A position in a matrix, a step between two, or a matrix's size.
struct cell {
    int row = 0;
    int column = 0;

    cell transposed() const { return {column, row}; }
    friend cell operator+(const cell& a, const cell& b) { return {a.row + b.row, a.column + b.column}; }
    friend auto operator<=>(const cell&, const cell&) = default;
};

/// `&cell::row` or `&cell::column`.
using axis = int cell::*;

/// A position that differs between threads.
struct coordinates {
    expr row = 0;
    expr column = 0;

    coordinates transposed() const { return {column, row}; }
    friend coordinates operator+(const coordinates& a, const coordinates& b) {
        return {a.row + b.row, a.column + b.column};
    }
    friend coordinates operator+(const coordinates& a, const cell& b) { return {a.row + b.row, a.column + b.column}; }
};

cell cell_of(std::span<const cell> bases, int number);
/// Only for bases that share no bit.
coordinates coordinates_of(std::span<const cell> bases, const expr& number);
/// How many different rows or columns a fragment's bases reach.
int count_along(std::span<const cell> bases, axis along);

struct layout {
    std::vector<cell> lane;
    std::vector<cell> element;

    int elements() const { return 1 << element.size(); }
    /// The rows and columns that one lane has a part of.
    cell held() const { return {count_along(element, &cell::row), count_along(element, &cell::column)}; }
    /// How many of a lane's first elements are neighbours in a row.
    int run() const;

    layout transposed() const;
    /// The same registers, with other numbers for the rows or the columns. A product does not care how its K, its rows
    /// or its columns are numbered, as long as all that share them agree.
    layout relabeled(axis along, const std::function<int(int)>& number) const;
    /// The numbers with which a lane's own rows or columns are neighbours. They leave room, behind each lane's own, for
    /// those of further `copies` of the fragment.
    std::function<int(int)> own_first(axis along, int copies = 1) const;
    /// Relabeled so along both axes.
    layout compact() const;

    friend bool operator==(const layout&, const layout&) = default;
};

} // namespace ingot::gpu
