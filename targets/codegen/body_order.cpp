#include "targets/codegen/body_order.hpp"

#include <unordered_set>

namespace ingot::codegen {

std::vector<instruction_ref> in_order_of_use(const module& body) {
    std::vector<instruction_ref> order;
    std::unordered_set<instruction_ref> seen;
    std::vector<std::pair<instruction_ref, std::size_t>> path{{body.instructions().back(), 0}};
    while (!path.empty()) {
        instruction_ref ins = path.back().first;
        if (const std::size_t next = path.back().second++; next == ins->inputs().size()) {
            order.push_back(ins);
            path.pop_back();
        } else if (seen.insert(ins->input(next)).second) {
            path.emplace_back(ins->input(next), 0);
        }
    }
    return order;
}

} // namespace ingot::codegen
