#include "targets/gpu/tile/layout.hpp"

#include "src/base/expr_node.hpp"

#include <algorithm>

namespace ingot::gpu {
namespace {

layout transformed(layout x, const std::function<cell(cell)>& change) {
    for (std::vector<cell>* bases : {&x.lane, &x.element})
        std::ranges::transform(*bases, bases->begin(), change);
    return x;
}

} // namespace

cell cell_of(std::span<const cell> bases, int number) {
    cell at;
    for (std::size_t bit = 0; bit < bases.size(); ++bit)
        if ((number >> bit & 1) != 0)
            at = {at.row ^ bases[bit].row, at.column ^ bases[bit].column};
    return at;
}

coordinates coordinates_of(std::span<const cell> bases, const expr& number) {
    coordinates at;
    for (std::size_t bit = 0; bit < bases.size(); ++bit) {
        const expr is_set = number / (1 << bit) % 2;
        at = at + coordinates{is_set * bases[bit].row, is_set * bases[bit].column};
    }
    return {recombine(at.row), recombine(at.column)};
}

int count_along(std::span<const cell> bases, axis along) {
    return 1 << std::ranges::count_if(bases, [&](const cell& basis) { return basis.*along != 0; });
}

int layout::run() const {
    int run = 1;
    for (auto basis = element.begin(); basis != element.end() && *basis == cell{0, run}; ++basis)
        run *= 2;
    return run;
}

layout layout::transposed() const { return transformed(*this, &cell::transposed); }

layout layout::relabeled(axis along, const std::function<int(int)>& number) const {
    return transformed(*this, [&](cell basis) {
        basis.*along = basis.*along == 0 ? 0 : number(basis.*along);
        return basis;
    });
}

std::function<int(int)> layout::own_first(axis along, int copies) const {
    const int own = cell_of(element, -1).*along;
    const int others_start = held().*along * copies;
    return [=](int number) {
        int next_own = 1;
        int next_other = others_start;
        int moved = 0;
        for (int bit = 1; bit <= number; bit *= 2) {
            int& next = (own & bit) != 0 ? next_own : next_other;
            moved += (number & bit) != 0 ? next : 0;
            next *= 2;
        }
        return moved;
    };
}

layout layout::compact() const {
    return relabeled(&cell::row, own_first(&cell::row)).relabeled(&cell::column, own_first(&cell::column));
}

} // namespace ingot::gpu
