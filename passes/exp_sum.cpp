#include "passes/exp_sum.hpp"

#include "src/ops/primitives.hpp"

namespace ingot {
namespace {

std::vector<instruction_ref> users_named(const std::vector<instruction_ref>& values, std::string_view name) {
    std::vector<instruction_ref> users;
    for (instruction_ref value : values)
        for (instruction_ref user : value->outputs())
            if (user->name() == name)
                users.push_back(user);
    return users;
}

} // namespace

instruction_ref find_exp_sum(instruction_ref maximum) {
    if (maximum->name() != "reduce_max" || !is_float(maximum->type()))
        return nullptr;
    instruction_ref x = maximum->input(0);
    const std::size_t rank = x->dims().size();
    std::vector<instruction_ref> differences = users_named(users_named({maximum}, "multibroadcast"), "sub");
    std::erase_if(differences, [&](instruction_ref difference) { return difference->input(0) != x; });
    for (instruction_ref sum : users_named(users_named(differences, "exp"), "reduce_sum"))
        if (sum->as<op::reduce>().reduced(rank) == maximum->as<op::reduce>().reduced(rank))
            return sum;
    return nullptr;
}

} // namespace ingot
