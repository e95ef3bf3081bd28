#include "src/ir/match/conjunction.hpp"

#include <algorithm>
#include <iostream>

namespace ingot::match {

bindings::entries::const_iterator bindings::find(std::string_view name) const {
    return std::ranges::find(entries_, name, &entries::value_type::first);
}

instruction_ref bindings::operator[](std::string_view name) const {
    if (!contains(name))
        fail("the pattern bound nothing to '", name, "'");
    return find(name)->second;
}

bool matcher_result::matched(const pattern& more, std::optional<instruction_ref> ins) {
    return ins && more.run(*ins, *this) != nullptr;
}

void matcher_result::debug_print() const {
    if (root != nullptr)
        root->debug_print();
    for (const auto& [name, ins] : instructions) {
        std::cout << "    " << name << ": ";
        ins->debug_print();
    }
}

pattern::pattern(search ways) : ways_(std::make_shared<const search>(std::move(ways))) {}

pattern::pattern(test run)
    : pattern([run = std::move(run)](instruction_ref ins, result& found, continuation rest) {
          // The test may have kept the names of patterns that it ran.
          const std::size_t bound = found.instructions.size();
          if (instruction_ref arrival = run(ins, found); arrival != nullptr && rest(arrival))
              return true;
          found.instructions.entries_.resize(bound);
          return false;
      }) {
    binds_arrival_ = true;
}

bool pattern::for_each_way(instruction_ref ins, result& found, continuation rest) const {
    return (*ways_)(ins, found, rest);
}

instruction_ref pattern::run(instruction_ref ins, result& found) const {
    instruction_ref first;
    for_each_way(ins, found, [&](instruction_ref arrival) {
        first = arrival;
        return true;
    });
    return first;
}

std::optional<instruction_ref> pattern::match(result& found, instruction_ref ins) const {
    instruction_ref arrival = run(ins, found);
    return arrival != nullptr ? std::optional{arrival} : std::nullopt;
}

pattern pattern::with(std::vector<pattern> conditions) const {
    if (conditions.empty())
        return *this;
    pattern all{[self = *this, parts = std::move(conditions)](instruction_ref ins, result& found, continuation rest) {
        return self.for_each_way(ins, found, [&](instruction_ref arrival) {
            const auto try_one = [&](std::size_t i, continuation next) {
                return parts[i].for_each_way(arrival, found, next);
            };
            return all_hold(0, parts.size(), found, try_one, [&] { return rest(arrival); });
        });
    }};
    all.binds_arrival_ = binds_arrival_;
    return all;
}

pattern pattern::bind(std::string name) const {
    pattern named{[self = *this, name = std::move(name)](instruction_ref ins, result& found, continuation rest) {
        return self.for_each_way(ins, found, [&](instruction_ref arrival) {
            instruction_ref meant = self.binds_arrival_ ? arrival : ins;
            if (const auto earlier = found.instructions.find(name); earlier != found.instructions.end())
                return earlier->second == meant && rest(arrival);
            found.instructions.entries_.emplace_back(name, meant);
            if (rest(arrival))
                return true;
            found.instructions.entries_.pop_back();
            return false;
        });
    }};
    named.binds_arrival_ = binds_arrival_;
    return named;
}

pattern where(std::function<bool(instruction_ref)> predicate) {
    return pattern{[predicate = std::move(predicate)](instruction_ref ins, result&, continuation rest) {
        return predicate(ins) && rest(ins);
    }};
}

pattern make_basic_fun_matcher(std::function<std::optional<instruction_ref>(matcher_context&, instruction_ref)> step) {
    const pattern moved{
        [step = std::move(step)](instruction_ref ins, result& found) { return step(found, ins).value_or(nullptr); }};
    // As a search, it binds the instruction at which it starts.
    return pattern{[moved](instruction_ref ins, result& found, continuation rest) {
        return moved.for_each_way(ins, found, rest);
    }};
}

} // namespace ingot::match
