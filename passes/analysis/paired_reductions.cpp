#include "passes/analysis/paired_reductions.hpp"

#include "passes/analysis/graph_facts.hpp"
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

/// The values `x - centre`, for the input `x` of `reduction` and any of `centres`.
std::vector<instruction_ref> differences_from(instruction_ref reduction, const std::vector<instruction_ref>& centres) {
    std::vector<instruction_ref> differences = users_named(users_named(centres, "multibroadcast"), "sub");
    std::erase_if(differences, [&](instruction_ref each) { return each->input(0) != reduction->input(0); });
    return differences;
}

/// A sum of one of `terms` over the axes of `reduction`.
instruction_ref sum_of(const std::vector<instruction_ref>& terms, instruction_ref reduction) {
    const std::size_t rank = reduction->dims().size();
    for (instruction_ref sum : users_named(terms, "reduce_sum"))
        if (sum->as<op::reduce>().reduced(rank) == reduction->as<op::reduce>().reduced(rank))
            return sum;
    return nullptr;
}

} // namespace

instruction_ref find_exp_sum(instruction_ref maximum) {
    if (maximum->name() != "reduce_max" || !is_float(maximum->type()))
        return nullptr;
    return sum_of(users_named(differences_from(maximum, {maximum}), "exp"), maximum);
}

instruction_ref find_exp_rest(instruction_ref maximum) {
    instruction_ref sum = find_exp_sum(maximum);
    if (sum == nullptr)
        return nullptr;
    instruction_ref terms = sum->input(0);
    std::vector<instruction_ref> masked = users_named({terms}, "where");
    std::erase_if(masked, [&](instruction_ref each) {
        return each->input(0)->name() != "less" || each->input(0)->inputs() != terms->input(0)->inputs() ||
               each->input(1) != terms || uniform_value(each->input(2)) != 0;
    });
    return sum_of(masked, maximum);
}

instruction_ref find_squared_deviations(instruction_ref sum) {
    if (sum->name() != "reduce_sum" || !is_float(sum->type()))
        return nullptr;
    const expr count = sum->input(0)->get_shape().element_count() / sum->get_shape().element_count();
    if (!count.is_constant() || count == 0)
        return nullptr;
    const auto n = static_cast<double>(count.constant());
    std::vector<instruction_ref> means;
    for (instruction_ref user : sum->outputs())
        if ((user->name() == "div" && uniform_value(user->input(1)) == n) ||
            (user->name() == "mul" && uniform_value(user->input(1)) == 1 / n))
            means.push_back(user);
    std::vector<instruction_ref> squares = users_named(differences_from(sum, means), "mul");
    std::erase_if(squares, [](instruction_ref each) { return each->input(0) != each->input(1); });
    return sum_of(squares, sum);
}

} // namespace ingot
