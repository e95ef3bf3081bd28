#include "targets/kernel/state.hpp"

#include <algorithm>
#include <numeric>
#include <span>

namespace ingot::kernel {
namespace {

std::vector<int> counting(int first, int count) {
    std::vector<int> picks(static_cast<std::size_t>(std::max(count, 0)));
    std::iota(picks.begin(), picks.end(), first);
    return picks;
}

value insert(const value& vector, const value& x, int lane) {
    return builder_of(x).operation("llvm.insertelement", type_of(vector),
                                   {vector, x, x.owner().integer(int32_type, lane)});
}

/// `x` as the first lanes of a longer vector.
value widen(const value& x, int lanes) {
    builder& ir = builder_of(x);
    if (x.lanes() == lanes)
        return x;
    if (x.lanes() == 1)
        return insert(ir.poison({x.type(), lanes}), x, 0);
    std::vector<int> picks = counting(0, x.lanes());
    picks.resize(static_cast<std::size_t>(lanes), -1);
    return ir.shuffle(x, x, picks);
}

value join(std::span<const value> parts) {
    if (parts.size() == 1)
        return parts.front();
    if (std::ranges::all_of(parts, [](const value& x) { return x.lanes() == 1; })) {
        value whole = builder_of(parts.front()).poison({parts.front().type(), static_cast<int>(parts.size())});
        int lane = 0;
        for (const value& x : parts)
            whole = insert(whole, x, lane++);
        return whole;
    }
    const value low = join(parts.first(parts.size() / 2));
    const value high = join(parts.subspan(parts.size() / 2));
    return shuffle(low, high, counting(0, low.lanes() + high.lanes()));
}

} // namespace

value splat(const value& x, int lanes) {
    if (x.lanes() == lanes)
        return x;
    if (x.lanes() != 1 || lanes < 1)
        fail("a kernel cannot repeat ", type_of(x), " over ", lanes, " lanes");
    const value first = widen(x, lanes);
    return builder_of(x).shuffle(first, first, std::vector<int>(static_cast<std::size_t>(lanes), 0));
}

value extract(const value& vector, int lane) {
    builder& ir = builder_of(vector);
    if (lane < 0 || lane >= vector.lanes())
        fail(type_of(vector), " has no lane ", lane);
    if (vector.lanes() == 1)
        return vector;
    return ir.operation("llvm.extractelement", {vector.type()}, {vector, vector.owner().integer(int32_type, lane)});
}

value shuffle(const value& a, const value& b, std::vector<int> picks) {
    const auto exists = [&](int pick) { return pick >= 0 && pick < a.lanes() + b.lanes(); };
    if (a.type() != b.type() || picks.empty() || !std::ranges::all_of(picks, exists))
        fail("a kernel cannot pick lanes ", picks, " of ", type_of(a), " and ", type_of(b));
    if (picks.size() == 1)
        return picks.front() < a.lanes() ? extract(a, picks.front()) : extract(b, picks.front() - a.lanes());

    // LLVM shuffles two vectors of one length.
    const int lanes = std::max({a.lanes(), b.lanes(), 2});
    for (int& pick : picks)
        pick += pick < a.lanes() ? 0 : lanes - a.lanes();
    return builder_of(a).shuffle(widen(a, lanes), widen(b, lanes), picks);
}

value slice(const value& vector, int first, int count) {
    if (first < 0 || count < 1 || first + count > vector.lanes())
        fail(type_of(vector), " does not have ", count, " lanes from ", first, " on");
    return count == vector.lanes() ? vector : shuffle(vector, vector, counting(first, count));
}

value concat(const values& parts) {
    if (parts.empty())
        fail("a vector needs at least one lane");
    for (const value& part : parts)
        if (part.type() != parts.front().type())
            fail("a kernel cannot join ", type_of(parts.front()), " and ", type_of(part));
    return join(parts);
}

} // namespace ingot::kernel
