#include "src/verify/choose_sizes.hpp"

#include <algorithm>
#include <array>
#include <ranges>
#include <unordered_set>

namespace ingot::verification {
namespace {

constexpr std::int64_t default_size = 32;
/// The search tries every size up to this.
constexpr std::int64_t largest_tried = 4096;

std::vector<tensor_info> inputs_of(const module& m) {
    std::vector<tensor_info> inputs;
    for (instruction_ref parameter : m.get_parameters())
        inputs.push_back({parameter->parameter_name(), parameter->get_shape()});
    return inputs;
}

std::vector<expr> symbols_of(const std::vector<tensor_info>& inputs) {
    std::vector<expr> result;
    for (const tensor_info& input : inputs) {
        for (const expr& dim : input.type.dims()) {
            for (const expr& symbol : dim.symbols()) {
                if (std::ranges::find(result, symbol) == result.end())
                    result.push_back(symbol);
            }
        }
    }
    return result;
}

bool only_leads(const std::vector<tensor_info>& inputs, const expr& symbol) {
    return std::ranges::all_of(inputs, [&](const tensor_info& input) {
        const std::vector<expr>& dims = input.type.dims();
        return dims.empty() ||
               std::none_of(dims.begin() + 1, dims.end(), [&](const expr& dim) { return dim.depends_on(symbol); });
    });
}

/// Changes one size at a time, each time so that fewer conditions fail.
class size_search {
public:
    size_search(const signature& expected, const input_options& options) : free_(symbols_of(expected.inputs)) {
        for (const expr& symbol : free_) {
            const auto preferred = options.preferred_sizes.find(symbol.name());
            const std::int64_t usual = only_leads(expected.inputs, symbol) ? 1 : default_size;
            const std::int64_t wish = preferred == options.preferred_sizes.end() ? usual : preferred->second;
            sizes_[symbol.name()] = std::clamp(wish, symbol.range().low, symbol.range().high);
        }
        for (const tensor_info& input : expected.inputs) {
            if (options.given.contains(input.name))
                fit(input, options.given.at(input.name).get_shape());
        }
        for (const size_check& check : expected.checks)
            require(check);
    }

    symbol_values run() {
        while (const size_check* failing = first_failing()) {
            if (improve())
                continue;
            // What only the given inputs get wrong is reported best by the call itself.
            if (std::ranges::none_of(free_, [&](const expr& symbol) { return failing->condition.depends_on(symbol); }))
                break;
            fail("found no sizes for the inputs that the program accepts (", failing->message, "); give the sizes of ",
                 failing->condition.symbols());
        }
        return sizes_;
    }

private:
    void fit(const tensor_info& input, const shape& given) {
        for (std::size_t i = 0; i < std::min(input.type.ndim(), given.ndim()); ++i) {
            const expr& dim = input.type.dims()[i];
            const std::int64_t size = given.dims()[i].constant();
            if (!dim.is_symbol())
                require({equal(dim, size), to_text("input '", input.name, "' is ", given)});
            else if (std::erase(free_, dim) > 0)
                sizes_[dim.name()] = size;
        }
    }

    void require(size_check check) {
        const auto known = [&](const expr& symbol) { return sizes_.contains(symbol.name()); };
        if (std::ranges::all_of(check.condition.symbols(), known) && seen_.insert(check.condition).second)
            checks_.push_back(std::move(check));
    }

    bool fails(const size_check& check) const { return check.condition.evaluate(sizes_) == 0; }
    std::ptrdiff_t failures() const {
        return std::ranges::count_if(checks_, [&](const size_check& check) { return fails(check); });
    }
    const size_check* first_failing() const {
        const auto found = std::ranges::find_if(checks_, [&](const size_check& check) { return fails(check); });
        return found == checks_.end() ? nullptr : &*found;
    }

    /// Nearest first. 0 and 1 come last, since they pass a check on broadcasting without making the sizes agree.
    std::vector<std::int64_t> candidates(std::int64_t current) const {
        std::vector<std::int64_t> result;
        for (std::int64_t size = 2; size <= largest_tried; ++size)
            result.push_back(size);
        for (const auto& [name, size] : sizes_) {
            if (size > largest_tried)
                result.push_back(size);
        }
        std::ranges::sort(result, {}, [&](std::int64_t size) { return std::pair(std::abs(size - current), size); });
        result.insert(result.end(), {1, 0});
        return result;
    }

    bool improve() {
        const std::ptrdiff_t before = failures();
        // A later symbol is more likely the one that follows from the others, such as a total length.
        for (const expr& symbol : std::views::reverse(free_)) {
            std::int64_t& size = sizes_.at(symbol.name());
            const std::int64_t current = size;
            for (const std::int64_t candidate : candidates(current)) {
                size = candidate;
                if (size >= symbol.range().low && size <= symbol.range().high && failures() < before)
                    return true;
            }
            size = current;
        }
        return false;
    }

    std::vector<expr> free_;
    symbol_values sizes_;
    std::vector<size_check> checks_;
    std::unordered_set<expr> seen_;
};

} // namespace

std::vector<expr> input_symbols(const module& m) { return symbols_of(inputs_of(m)); }

signature signature_of(const module& m) {
    signature expected{inputs_of(m)};
    for (instruction_ref ins : m.instructions()) {
        for (const size_check& check : ins->checks())
            expected.checks.push_back({check.condition, to_text(ins->describe(), ": ", check.message)});
    }
    return expected;
}

symbol_values choose_sizes(const signature& expected, const input_options& options) {
    return size_search(expected, options).run();
}

std::vector<symbol_values> default_sizes(const program& p) {
    const std::vector<expr> symbols = input_symbols(*p.get_main_module());
    if (symbols.empty())
        return {{}};
    constexpr std::array<std::array<std::int64_t, 3>, 4> rows{{{0, 0, 0}, {1, 1, 1}, {3, 65, 8}, {33, 7, 17}}};
    std::vector<symbol_values> result;
    for (const auto& row : rows) {
        symbol_values& sizes = result.emplace_back();
        for (std::size_t i = 0; i < symbols.size(); ++i)
            sizes[symbols[i].name()] = row[i % row.size()];
    }
    return result;
}

} // namespace ingot::verification
