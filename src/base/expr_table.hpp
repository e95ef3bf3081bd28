#pragma once

#include "src/base/expr_node.hpp"

#include <optional>
#include <unordered_map>

namespace ingot {

/// Many expressions that have parts in common, for evaluating each part only once for a set of sizes.
class expr_table {
public:
    using id = std::uint32_t;

    id add(const expr& e);

    /// The table's values at some sizes, as far as they have been asked for. Both must outlive it.
    class values {
    public:
        values(const expr_table& table, const symbol_values& sizes)
            : table_(&table), sizes_(&sizes), known_(table.constants_) {}

        std::int64_t operator[](id which) {
            std::optional<std::int64_t>& known = known_[which];
            if (!known)
                known = evaluate(which);
            return *known;
        }

    private:
        std::int64_t evaluate(id which);

        const expr_table* table_;
        const symbol_values* sizes_;
        std::vector<std::optional<std::int64_t>> known_;
    };

private:
    struct node {
        expr whole;
        /// Null for a sum.
        atom_ref atom;
        /// The atom's operands, or the factors of one term after another.
        std::vector<id> parts;
    };

    std::vector<node> nodes_;
    std::vector<std::optional<std::int64_t>> constants_;
    std::unordered_map<expr, id> ids_;
};

} // namespace ingot
