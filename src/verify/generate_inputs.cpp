#include "passes/analysis/index_limits.hpp"
#include "src/base/containers.hpp"
#include "src/runtime/runtime.hpp"
#include "src/runtime/session/container_session.hpp"
#include "src/verify/choose_sizes.hpp"

#include <ingot/generate.hpp>

#include <algorithm>
#include <random>

namespace ingot {
namespace verification {
namespace {

bool is_mask(std::string name) {
    std::ranges::transform(name, name.begin(), [](unsigned char c) { return static_cast<char>(std::tolower(c)); });
    return name.find("mask") != std::string::npos;
}

argument generate_indices(const shape& s, interval range, std::uint64_t seed) {
    std::mt19937_64 random(seed);
    std::vector<std::int64_t> values(s.elements());
    for (std::int64_t& each : values)
        each = range.low + static_cast<std::int64_t>(random() % static_cast<std::uint64_t>(range.high - range.low + 1));
    return argument::from_integers(s, values);
}

void check_names(const std::vector<std::string>& known, const auto& named) {
    for (const auto& [name, content] : named) {
        if (std::ranges::find(known, name) == known.end())
            fail("there is no input named '", name, "'; the inputs are ", known);
    }
}

/// Gives sequences and optionals as the program's own tensors. An optional tensor that is not given is to be generated.
parameter_map flatten(const std::vector<tensor_info>& tensors, parameter_map given) {
    for (const tensor_info& input : runtime::group_containers(tensors)) {
        if (input.optional && !input.sequence && !given.contains(input.name))
            given.emplace(to_text(input.name, containers::present), fill_argument(shape{bool_type}, 1));
        if (input.sequence && !input.optional && !given.contains(input.name) &&
            !given.contains(to_text(input.name, containers::elements)))
            fail("the input '", input.name, "' is a sequence, which cannot be generated; give each of its tensors");
    }
    return runtime::flatten_containers(tensors, given, nullptr);
}

generated_inputs generate(const signature& expected, const std::function<std::map<std::string, expr>()>& find_limits,
                          input_options options) {
    options.given = flatten(expected.inputs, options.given);
    std::vector<std::string> names;
    std::ranges::transform(expected.inputs, std::back_inserter(names), &tensor_info::name);
    check_names(names, options.given);
    check_names(names, options.fill);
    if (options.given.size() == names.size())
        return {options.given};

    const symbol_values sizes = choose_sizes(expected, options);
    const std::map<std::string, expr> index_limits = find_limits();
    generated_inputs result{options.given, sizes};
    std::mt19937_64 seeds(options.seed);
    for (const tensor_info& input : expected.inputs) {
        const std::string& name = input.name;
        const std::uint64_t seed = seeds();
        if (options.given.contains(name)) {
            for (const expr& dim : input.type.dims()) {
                for (const expr& symbol : dim.symbols())
                    result.chosen_sizes.erase(symbol.name());
            }
            continue;
        }
        const shape s = input.type.substitute(sizes);
        if (options.fill.contains(name))
            result.values[name] = fill_argument(s, options.fill.at(name));
        else if (is_mask(name))
            result.values[name] = fill_argument(s, 1);
        else if (index_limits.contains(name))
            result.values[name] = generate_indices(s, {0, index_limits.at(name).evaluate(sizes)}, seed);
        else
            result.values[name] = generate_argument(s, seed);
    }
    return result;
}

} // namespace
} // namespace verification

generated_inputs generate_inputs(const program& p, const input_options& options) {
    const verification::signature expected = verification::signature_of(*p.get_main_module());
    return verification::generate(expected, [&] { return index_limits_of(p); }, options);
}

generated_inputs generate_inputs(const executable& exe, const input_options& options) {
    verification::signature expected{exe.impl().inputs};
    for (const auto& [condition, message] : exe.impl().checks)
        expected.checks.push_back({condition, message});
    const runtime::host_program* host = runtime::program_of(exe);
    if (host == nullptr)
        fail("inputs for ", exe.target_name(), " are generated from the program, not from the executable");
    return verification::generate(expected, [&] { return host->index_limits; }, options);
}

} // namespace ingot
