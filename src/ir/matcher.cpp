#include <ingot/matcher.hpp>

#include <algorithm>

namespace ingot::match {
namespace {

instruction_ref find_bound(const result& found, std::string_view name) {
    const auto entry = std::ranges::find_if(found.bound, [&](const auto& each) { return each.first == name; });
    return entry == found.bound.end() ? nullptr : entry->second;
}

} // namespace

instruction_ref result::operator[](std::string_view name) const {
    instruction_ref ins = find_bound(*this, name);
    if (ins == nullptr)
        fail("the pattern bound nothing to '", name, "'");
    return ins;
}

bool result::has(std::string_view name) const { return find_bound(*this, name) != nullptr; }

instruction_ref pattern::run(instruction_ref ins, result& found) const {
    const std::size_t before = found.bound.size();
    instruction_ref matched = run_(ins, found);
    if (matched == nullptr)
        found.bound.resize(before);
    return matched;
}

pattern pattern::with(std::vector<pattern> conditions) const {
    return pattern{[self = *this, conditions = std::move(conditions)](instruction_ref ins, result& found) {
        instruction_ref subject = self.run(ins, found);
        const auto holds = [&](const pattern& condition) { return condition.run(subject, found) != nullptr; };
        return subject != nullptr && std::ranges::all_of(conditions, holds) ? subject : nullptr;
    }};
}

pattern pattern::bind(std::string name) const {
    return pattern{[self = *this, name = std::move(name)](instruction_ref ins, result& found) -> instruction_ref {
        instruction_ref subject = self.run(ins, found);
        if (subject == nullptr)
            return nullptr;
        if (instruction_ref earlier = find_bound(found, name))
            return earlier == subject ? subject : nullptr;
        found.bound.emplace_back(name, subject);
        return subject;
    }};
}

pattern any() {
    return where([](instruction_ref) { return true; });
}

pattern where(std::function<bool(instruction_ref)> predicate) {
    return pattern{
        [predicate = std::move(predicate)](instruction_ref ins, result&) { return predicate(ins) ? ins : nullptr; }};
}

pattern name_in(std::vector<std::string> names) {
    return where([names = std::move(names)](instruction_ref ins) {
        return std::ranges::find(names, ins->name()) != names.end();
    });
}

pattern arg(std::size_t i) {
    return pattern{[i](instruction_ref ins, result&) { return i < ins->inputs().size() ? ins->input(i) : nullptr; }};
}

pattern used_once() {
    return where([](instruction_ref ins) {
        const std::vector<instruction_ref>& users = ins->outputs();
        return !users.empty() && std::ranges::all_of(users, [&](instruction_ref user) { return user == users[0]; });
    });
}

pattern is_literal() { return where(&instruction::is_literal); }

pattern any_of(std::vector<pattern> alternatives) {
    return pattern{[alternatives = std::move(alternatives)](instruction_ref ins, result& found) {
        const auto holds = [&](const pattern& each) { return each.run(ins, found) != nullptr; };
        return std::ranges::any_of(alternatives, holds) ? ins : nullptr;
    }};
}

pattern none_of(std::vector<pattern> alternatives) {
    return pattern{[some = any_of(std::move(alternatives))](instruction_ref ins, result& found) {
        return some.run(ins, found) == nullptr ? ins : nullptr;
    }};
}

pattern either_arg::operator()(const pattern& a, const pattern& b) const {
    return any_of({any()(arg(first)(a), arg(second)(b)), any()(arg(second)(a), arg(first)(b))});
}

std::size_t apply_rewrites(module& m, const std::vector<rewrite>& rewrites) {
    m.ensure_return();
    std::size_t matches = 0;
    for (instruction_ref ins : m.instructions()) {
        if (ins->outputs().empty() && !ins->is_return())
            continue;
        for (const rewrite& each : rewrites) {
            result found{.root = ins};
            if (each.matcher.run(ins, found) != nullptr) {
                each.apply(m, found);
                ++matches;
                break;
            }
        }
    }
    return matches;
}

} // namespace ingot::match
