#include "src/onnx/input_sizes.hpp"

#include "src/onnx/context.hpp"

#include <algorithm>

namespace ingot::onnx {
namespace {

constexpr interval any_size{0, expr::largest_size};

expr size_in(const std::string& name, interval range) {
    return range.low == range.high ? expr{range.low} : expr::symbol(name, range);
}

/// The largest count, below `limit`, for which `holds` is true. It is true for 0, and stays false once it is false.
template <class Predicate>
std::int64_t largest_count(std::int64_t limit, const Predicate& holds) {
    if (limit <= 1 || !holds(1))
        return 0;
    std::int64_t known = 1;
    while (limit - known > 1) {
        const std::int64_t middle = known + (limit - known) / 2;
        (holds(middle) ? known : limit) = middle;
    }
    return known;
}

} // namespace

input_sizes::input_sizes(std::vector<graph_input> inputs, const onnx_options& options) : inputs_(std::move(inputs)) {
    name_dimensions();
    for (const auto& [name, known] : options.dim_params)
        apply(name, known);
    for (const auto& [name, sizes] : options.map_input_dims)
        fix(name, sizes, options);
}

void input_sizes::name_dimensions() {
    for (const graph_input& input : inputs_)
        for (const dimension& dim : input.dims.value_or(std::vector<dimension>{}))
            if (!dim.size && !dim.name.empty() && !input.sequence)
                ranges_[dim.name] = any_size;

    for (graph_input& input : inputs_) {
        for (std::size_t d = 0; input.dims && !input.sequence && d < input.dims->size(); ++d) {
            dimension& dim = (*input.dims)[d];
            if (dim.size || !dim.name.empty())
                continue;
            dim.name = to_text(input.name, "_dim", d);
            while (!ranges_.emplace(dim.name, any_size).second)
                dim.name += '_';
        }
    }
}

void input_sizes::apply(const std::string& name, const dim_param& known) {
    if (!ranges_.contains(name)) {
        std::vector<std::string> names;
        for (const auto& [other, range] : ranges_)
            names.push_back(other);
        fail("no input has a dimension named '", name, "'; the names are ", names);
    }
    const auto* size = std::get_if<std::int64_t>(&known);
    const interval range = size != nullptr ? interval{*size, *size} : std::get<interval>(known);
    if (range.low < 0 || range.low > std::min(range.high, expr::largest_size))
        fail("the dimension '", name, "' cannot be from ", range.low, " to ", range.high, "; sizes go from 0 up to ",
             expr::largest_size);
    ranges_[name] = {range.low, std::min(range.high, expr::largest_size)};
}

void input_sizes::fix(const std::string& name, const std::vector<std::int64_t>& sizes, const onnx_options& options) {
    const auto input = std::ranges::find(inputs_, name, &graph_input::name);
    if (input == inputs_.end()) {
        std::vector<std::string> names;
        for (const graph_input& other : inputs_)
            names.push_back(other.name);
        fail("there is no input named '", name, "'; the inputs are ", names);
    }
    if (!input->dims)
        input->dims.emplace(sizes.size());
    if (input->dims->size() != sizes.size())
        fail("input '", name, "' has ", input->dims->size(), " dimensions, but ", sizes, " was given for it");

    for (std::size_t d = 0; d < sizes.size(); ++d) {
        dimension& dim = (*input->dims)[d];
        if (sizes[d] < 0)
            fail("the sizes ", sizes, " for input '", name, "' must not be negative");
        if (!dim.size && !dim.name.empty() && !input->sequence) {
            interval& range = ranges_.at(dim.name);
            // Files often give one name to sizes that differ, so two inputs may be fixed at odds with each other.
            if (range.low <= sizes[d] && sizes[d] <= range.high)
                range = {sizes[d], sizes[d]};
            else if (options.dim_params.contains(dim.name))
                fail("the sizes ", sizes, " for input '", name, "' contradict what was given for '", dim.name, "'");
        }
        dim.size = sizes[d];
    }
}

shape input_sizes::shape_of(const graph_input& input) const {
    return in_context(to_text("input '", input.name, "'"), [&] {
        if (input.type == 0)
            fail("only tensors, and sequences and optionals of them, are supported");
        if (!input.dims)
            fail("the file does not give its rank; give its dimensions (map_input_dims, or --input-dim)");
        std::vector<expr> dims;
        for (const dimension& dim : *input.dims)
            dims.push_back(dim.size ? expr{*dim.size} : size_in(dim.name, ranges_.at(dim.name)));
        return shape{element_type_of(input.type), dims};
    });
}

bool input_sizes::narrow(const expr& condition) {
    const std::vector<expr> symbols = condition.symbols();
    if (symbols.size() != 1 || !ranges_.contains(symbols.front().name()))
        return false;
    const expr& symbol = symbols.front();
    const auto fails_within = [&](std::int64_t low, std::int64_t high) {
        try {
            return refuted(condition.substitute(symbol, size_in(symbol.name() + "'", {low, high})));
        } catch (const error&) {
            // An overflow proves nothing.
            return false;
        }
    };

    interval& range = ranges_.at(symbol.name());
    const interval before = range;
    range.low += largest_count(range.high - range.low + 1,
                               [&](std::int64_t count) { return fails_within(range.low, range.low + count - 1); });
    range.high -= largest_count(range.high - range.low + 1,
                                [&](std::int64_t count) { return fails_within(range.high - count + 1, range.high); });
    return range != before;
}

} // namespace ingot::onnx
