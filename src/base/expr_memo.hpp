#pragma once

#include "src/base/expr_node.hpp"

namespace ingot {

/// Recent results of one operation on expressions. A generator asks the same questions for each element that it
/// unrolls, and again for each tiling. It is for one thread.
class expr_memo {
public:
    /// `compute` may use this memo too.
    template <class Compute>
    expr get(const expr& a, const expr& b, const Compute& compute) {
        // The upper bits of the product depend on all bits of the hash.
        entry& place = entries_[hash_combine(a.hash(), b.hash()) * 0x9e3779b97f4a7c15ULL >> (64U - index_bits)];
        if (place.result && place.a == a && place.b == b)
            return *place.result;
        const expr result = compute();
        place = {a, b, result};
        return result;
    }

private:
    static constexpr unsigned index_bits = 11;
    struct entry {
        expr a;
        expr b;
        std::optional<expr> result;
    };

    std::vector<entry> entries_{std::size_t{1} << index_bits};
};

} // namespace ingot
