#include "src/verify/choose_sizes.hpp"
#include "src/verify/widen.hpp"

#include <ingot/generate.hpp>

#include <algorithm>
#include <random>
#include <ranges>

namespace ingot {
namespace verification {
namespace {

/// Finds the integer values that end up as indices, and the range in which each is safe.
class index_ranges {
public:
    index_ranges(const module& primitives, const symbol_values& sizes) : sizes_(sizes) {
        const std::vector<instruction_ref> all = primitives.instructions();
        for (instruction_ref ins : std::views::reverse(all))
            visit(ins);
    }

    std::optional<interval> of(instruction_ref ins) const {
        const auto found = ranges_.find(ins);
        return found == ranges_.end() ? std::nullopt : std::optional(found->second);
    }

private:
    void visit(instruction_ref ins) {
        const std::vector<bool> is_index = ins->get_operator().is_view() ? limit_lookups(ins) : std::vector<bool>{};
        const auto range = of(ins);
        if (!range)
            return;
        const bool keeps_values = ins->get_operator().is_view() || ins->name() == "convert" || ins->name() == "where" ||
                                  ins->name() == "min" || ins->name() == "max";
        for (std::size_t i = 0; i < ins->inputs().size(); ++i) {
            // An offset or a length that arithmetic turns into an index is safest when it is small.
            if (is_index.empty() || !is_index[i])
                limit(ins->input(i), keeps_values ? range->high : 0);
        }
    }

    /// Returns for each input of a view whether it holds indices.
    std::vector<bool> limit_lookups(instruction_ref view) {
        const std::vector<shape> inputs = view->input_shapes();
        std::vector<bool> is_index(inputs.size());
        if (inputs.size() < 2)
            return is_index;
        const auto lookup = [&](std::size_t input, const tensor_index&, const expr& extent) {
            is_index[input] = true;
            if (const expr size = extent.substitute(sizes_); size.is_constant())
                limit(view->input(input), std::max<std::int64_t>(size.constant() - 1, 0));
            return expr::index(to_text("lookup", lookups_++), extent);
        };
        view->get_operator().source_of({inputs, view->get_shape(), index_symbols("i", view->dims()), lookup});
        return is_index;
    }

    void limit(instruction_ref ins, std::int64_t highest) {
        if (ins->type() == tuple_type || !is_integer(ins->type()))
            return;
        const auto type_limit = static_cast<std::int64_t>(round_to(ins->type(), expr::largest_size));
        interval& range = ranges_.try_emplace(ins, interval{0, type_limit}).first->second;
        range.high = std::min(range.high, highest);
    }

    const symbol_values& sizes_;
    std::unordered_map<instruction_ref, interval> ranges_;
    std::size_t lookups_ = 0;
};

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

} // namespace
} // namespace verification

generated_inputs generate_inputs(const program& p, const input_options& options) {
    using namespace verification;
    const std::vector<std::string> names = p.get_parameter_names();
    check_names(names, options.given);
    check_names(names, options.fill);
    if (options.given.size() == names.size())
        return {options.given};

    const symbol_values sizes = choose_sizes(*p.get_main_module(), options);
    const program primitives = decomposed(p);
    const index_ranges indices(*primitives.get_main_module(), sizes);
    generated_inputs result{options.given, sizes};
    std::mt19937_64 seeds(options.seed);
    for (const std::string& name : names) {
        const std::uint64_t seed = seeds();
        instruction_ref parameter = primitives.get_main_module()->get_parameter(name);
        if (options.given.contains(name)) {
            for (const expr& dim : parameter->dims()) {
                for (const expr& symbol : dim.symbols())
                    result.chosen_sizes.erase(symbol.name());
            }
            continue;
        }
        const shape s = parameter->get_shape().substitute(sizes);
        if (options.fill.contains(name))
            result.values[name] = fill_argument(s, options.fill.at(name));
        else if (is_mask(name))
            result.values[name] = fill_argument(s, 1);
        else if (const auto range = indices.of(parameter))
            result.values[name] = generate_indices(s, *range, seed);
        else
            result.values[name] = generate_argument(s, seed);
    }
    return result;
}

} // namespace ingot
