#include "src/ir/match/conjunction.hpp"

#include <ingot/matcher.hpp>

#include <algorithm>
#include <iostream>

namespace ingot::match {
namespace {

using patterns = std::vector<pattern>;
using instruction_list = std::vector<instruction_ref>;
using kind = quantifier::kind;

/// Asks without keeping any name.
bool could_match(const pattern& part, instruction_ref ins, result& found) {
    bool matches = false;
    part.for_each_way(ins, found, [&](instruction_ref) {
        matches = true;
        return false;
    });
    return matches;
}

/// Tries each part on each subject.
template <class Rest>
bool quantify(kind needs, const patterns& parts, std::span<const instruction_ref> subjects, result& found,
              const Rest& rest) {
    const std::size_t count = parts.size() * subjects.size();
    const auto try_one = [&](std::size_t i, continuation next) {
        return parts[i % parts.size()].for_each_way(subjects[i / parts.size()], found, next);
    };
    if (needs == kind::all)
        return all_hold(0, count, found, try_one, rest);
    bool some = false;
    for (std::size_t i = 0; i < count && !some; ++i) {
        const bool done = try_one(i, [&](instruction_ref) {
            some = needs == kind::none;
            return needs == kind::any && rest();
        });
        if (done)
            return true;
    }
    return needs == kind::none && !some && rest();
}

instruction_ref only_user(instruction_ref ins) {
    const instruction_list& users = ins->outputs();
    return !users.empty() && std::ranges::all_of(users, [&](instruction_ref user) { return user == users[0]; })
               ? users[0]
               : nullptr;
}

std::optional<instruction_ref> if_any(instruction_ref ins) {
    return ins != nullptr ? std::optional{ins} : std::nullopt;
}

pattern same_as_each(const patterns& parts, bool (*is_same)(instruction_ref, instruction_ref)) {
    patterns conditions;
    for (const pattern& part : parts)
        conditions.emplace_back([part, is_same](instruction_ref ins, result& found, continuation rest) {
            return part.for_each_way(ins, found,
                                     [&](instruction_ref other) { return is_same(ins, other) && rest(ins); });
        });
    return all_of(std::move(conditions));
}

/// The leaves from left to right. It stops at one more than `most`, so a tree that shares its branches costs little.
instruction_list leaves_of(instruction_ref root, const pattern& branch, std::size_t most, result& found) {
    instruction_list leaves;
    for (instruction_list pending{root}; !pending.empty() && leaves.size() <= most;) {
        instruction_ref ins = pending.back();
        pending.pop_back();
        if (ins->inputs().size() == 2 && pending.size() <= most && could_match(branch, ins, found))
            pending.insert(pending.end(), {ins->input(1), ins->input(0)});
        else
            leaves.push_back(ins);
    }
    return leaves;
}

/// Gives the parts from number `first` on a leaf each, from those at `first` and after.
bool assign_leaves(std::span<const pattern> parts, instruction_list& leaves, std::size_t first, bool in_order,
                   result& found, const std::function<bool()>& rest) {
    if (first == parts.size())
        return rest();
    const auto others = [&](instruction_ref) { return assign_leaves(parts, leaves, first + 1, in_order, found, rest); };
    for (std::size_t i = first; i < (in_order ? first + 1 : leaves.size()); ++i) {
        std::swap(leaves[first], leaves[i]);
        if (parts[first].for_each_way(leaves[first], found, others))
            return true;
        std::swap(leaves[first], leaves[i]);
    }
    return false;
}

pattern make_tree(patterns parts, bool in_order) {
    if (parts.size() < 2)
        fail("a tree needs a pattern for its branches, and one for each leaf");
    return pattern{[parts = std::move(parts), in_order](instruction_ref ins, result& found, continuation rest) {
        instruction_list leaves = leaves_of(ins, parts[0], parts.size() - 1, found);
        return leaves.size() == parts.size() - 1 &&
               assign_leaves(std::span{parts}.subspan(1), leaves, 0, in_order, found, [&] { return rest(ins); });
    }};
}

combinator tracer(std::string label, bool prints_matches, bool prints_others) {
    return {[=, label = std::move(label)](patterns parts) {
        const pattern part = parts.size() == 1 ? parts[0] : all_of(std::move(parts));
        return pattern{[=](instruction_ref ins, result& found, continuation rest) {
            if (const bool matches = could_match(part, ins, found); matches ? prints_matches : prints_others) {
                std::cout << label << (matches ? " matches " : " does not match ");
                ins->debug_print();
            }
            return part.for_each_way(ins, found, rest);
        }};
    }};
}

} // namespace

selector inputs() {
    return [](instruction_ref ins, const auto& visit) { std::ranges::for_each(ins->inputs(), visit); };
}

selector outputs() {
    return [](instruction_ref ins, const auto& visit) {
        std::unordered_set<instruction_ref> seen;
        for (instruction_ref user : ins->outputs())
            if (seen.insert(user).second)
                visit(user);
    };
}

pattern quantifier::operator()(patterns parts) const {
    return pattern{[needs = needs, parts = std::move(parts)](instruction_ref ins, result& found, continuation rest) {
        return quantify(needs, parts, {&ins, 1}, found, [&] { return rest(ins); });
    }};
}

combinator quantifier::operator[](selector neighbours) const {
    return {[needs = needs, neighbours = std::move(neighbours)](patterns parts) {
        return pattern{[=, parts = std::move(parts)](instruction_ref ins, result& found, continuation rest) {
            instruction_list subjects;
            neighbours(ins, [&](instruction_ref each) { subjects.push_back(each); });
            return quantify(needs, parts, subjects, found, [&] { return rest(ins); });
        }};
    }};
}

pattern arg(std::size_t i) {
    return pattern{[i](instruction_ref ins, result&) { return i < ins->inputs().size() ? ins->input(i) : nullptr; }};
}

constinit const named_pattern output{
    [] { return make_basic_fun_matcher([](result&, instruction_ref ins) { return if_any(only_user(ins)); }); }};

pattern var(std::string name) {
    return make_basic_fun_matcher([name = std::move(name)](result& found, instruction_ref) {
        return if_any(found.has(name) ? found[name] : nullptr);
    });
}

pattern either_arg::operator()(const pattern& a, const pattern& b) const {
    return any_of(all_of(arg(first)(a), arg(second)(b)), all_of(arg(second)(a), arg(first)(b)));
}

pattern any_arg::operator()(const pattern& part) const { return any_of(arg(first)(part), arg(second)(part)); }

constinit const named_combinator args{[](patterns parts) {
    for (std::size_t i = 0; i < parts.size(); ++i)
        parts[i] = arg(i)(parts[i]);
    const pattern counted = nargs(parts.size());
    return counted.with(std::move(parts));
}};

constinit const named_combinator skip{[](patterns parts) {
    return make_basic_fun_matcher([skipped = any_of(std::move(parts))](result& found, instruction_ref ins) {
        while (ins->inputs().size() == 1 && found.matched(skipped, ins))
            ins = ins->input(0);
        return ins;
    });
}};

constinit const named_combinator skip_output{[](patterns parts) {
    return make_basic_fun_matcher([skipped = any_of(std::move(parts))](result& found, instruction_ref ins) {
        instruction_ref user = only_user(ins);
        while (user != nullptr && only_user(user) != nullptr && found.matched(skipped, user))
            user = only_user(user);
        return if_any(user);
    });
}};

constinit const named_combinator skip_broadcasts{
    [](patterns parts) { return skip(name("broadcast", "multibroadcast", "contiguous")).with(std::move(parts)); }};

constinit const named_combinator skip_broadcasts_converts{[](patterns parts) {
    return skip(name("broadcast", "multibroadcast", "contiguous", "convert")).with(std::move(parts));
}};

constinit const named_combinator same_shape{[](patterns parts) { // NOLINT(performance-unnecessary-value-param)
    return same_as_each(parts, [](instruction_ref a, instruction_ref b) { return a->get_shape() == b->get_shape(); });
}};

constinit const named_combinator same_lens{[](patterns parts) { // NOLINT(performance-unnecessary-value-param)
    return same_as_each(parts, [](instruction_ref a, instruction_ref b) { return a->dims() == b->dims(); });
}};

constinit const named_combinator tree{[](patterns parts) { return make_tree(std::move(parts), true); }};
constinit const named_combinator unordered_tree{[](patterns parts) { return make_tree(std::move(parts), false); }};

combinator trace(std::string label) { return tracer(std::move(label), true, true); }
combinator trace_found(std::string label) { return tracer(std::move(label), true, false); }
combinator trace_not_found(std::string label) { return tracer(std::move(label), false, true); }

} // namespace ingot::match
