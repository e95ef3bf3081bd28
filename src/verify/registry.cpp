#include "src/verify/verify_cases.hpp"

#include <algorithm>
#include <cstdlib>
#include <random>

#include <cxxabi.h>
#include <fnmatch.h>

namespace ingot {
namespace {

std::vector<verify_case>& registered_cases() {
    static std::vector<verify_case> cases;
    return cases;
}

void replace_all(std::string& text, const std::string& from, const std::string& to) {
    for (std::size_t at = text.find(from); at != std::string::npos; at = text.find(from, at + to.size()))
        text.replace(at, from.size(), to);
}

bool matches(const verify_case& each, const std::string& pattern) {
    return each.name == pattern || fnmatch(pattern.c_str(), each.name.c_str(), 0) == 0 ||
           fnmatch(pattern.c_str(), each.section.c_str(), 0) == 0;
}

bool uses_op(const verify_case& each, const std::string& op) {
    const program p = each.create_program();
    return std::ranges::any_of(p.get_main_module()->instructions(),
                               [&](instruction_ref ins) { return ins->name() == op; });
}

} // namespace

void register_verify_case(verify_case added) { registered_cases().push_back(std::move(added)); }

std::string detail::name_of_type(const std::type_info& type) {
    const std::unique_ptr<char, void (*)(void*)> demangled(abi::__cxa_demangle(type.name(), nullptr, nullptr, nullptr),
                                                           std::free);
    std::string name = demangled ? demangled.get() : type.name();
    replace_all(name, "(anonymous namespace)::", "");
    // From the highest number down, so that 1 does not match the start of 10.
    for (int t = tuple_type; t >= 0; --t)
        replace_all(name, to_text("(ingot::element_type)", t), std::string(name_of(static_cast<element_type>(t))));
    return name;
}

std::vector<verify_case> verification::select_cases(const selection& wanted) {
    std::vector<verify_case> cases = registered_cases();
    std::ranges::sort(cases, {}, &verify_case::name);
    if (const auto twin = std::ranges::adjacent_find(cases, {}, &verify_case::name); twin != cases.end())
        fail("two verify programs are named '", twin->name, "'");
    for (const std::string& name : wanted.names) {
        if (std::ranges::none_of(cases, [&](const verify_case& each) { return matches(each, name); }))
            fail("no verify program or section matches '", name, "'; --list shows them");
    }
    std::erase_if(cases, [&](const verify_case& each) {
        const auto selects = [&](const std::string& name) { return matches(each, name); };
        const bool named = wanted.names.empty() || std::ranges::any_of(wanted.names, selects);
        return !named || (!wanted.op.empty() && !uses_op(each, wanted.op));
    });
    if (cases.empty() && !wanted.op.empty())
        fail("no verify program uses the op '", wanted.op, "'");
    if (wanted.sample == 0)
        return cases;
    std::vector<verify_case> picked;
    std::sample(cases.begin(), cases.end(), std::back_inserter(picked), wanted.sample, std::mt19937_64(wanted.seed));
    return picked;
}

} // namespace ingot
