#include "src/onnx/sizes/input_sizes.hpp"

#include "src/onnx/context.hpp"

#include <algorithm>
#include <cctype>
#include <utility>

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

/// True for the words that exporters write for every size that they do not know.
bool is_placeholder(std::string name) {
    static const std::set<std::string_view> words{"none", "null", "?", "*", "-1", "unk", "unknown", "dynamic"};
    std::ranges::transform(name, name.begin(), [](unsigned char c) { return static_cast<char>(std::tolower(c)); });
    return words.contains(name);
}

/// Visits each dimension of a tensor that has no size.
template <class Visit>
void for_each_open(std::vector<graph_input>& inputs, const Visit& visit) {
    for (graph_input& input : inputs)
        for (std::size_t d = 0; input.dims && !input.sequence && d < input.dims->size(); ++d)
            if (dimension& dim = (*input.dims)[d]; !dim.size)
                visit(input, d, dim);
}

std::optional<std::int64_t> size_at(const input_dims& call, const std::string& input, std::size_t axis) {
    const auto found = call.find(input);
    return found != call.end() && axis < found->second.size() ? std::optional{found->second[axis]} : std::nullopt;
}

/// True if the condition holds where two symbols are equal, and not elsewhere. A wrong answer costs only a second
/// compile, so a few sizes are evidence enough.
bool seems_to_equate(const expr& condition, const std::string& first, const std::string& second) {
    symbol_values sizes;
    for (const expr& symbol : condition.symbols())
        sizes[symbol.name()] = 64;
    const auto holds_at = [&](std::int64_t a, std::int64_t b) {
        sizes[first] = a;
        sizes[second] = b;
        return condition.evaluate(sizes) != 0;
    };
    try {
        return holds_at(64, 64) && holds_at(128, 128) && !holds_at(64, 128) && !holds_at(128, 64);
    } catch (const error&) {
        // An overflow shows nothing.
        return false;
    }
}

} // namespace

input_sizes::input_sizes(std::vector<graph_input> inputs, const onnx_options& options, const seen_sizes& seen)
    : inputs_(std::move(inputs)), any_sizes_(options.any_sizes) {
    name_dimensions();
    for (const auto& [name, known] : options.dim_params)
        if (const auto found = placeholders_.find(name); found != placeholders_.end())
            for (const std::string& own : found->second)
                apply(own, known);
    for (const auto& [name, known] : options.dim_params)
        if (!placeholders_.contains(name))
            apply(name, known);
    for (const auto& [name, ranges] : options.map_dyn_input_dims)
        bound(name, ranges);
    for (const auto& [name, sizes] : options.map_input_dims)
        fix(name, sizes, options);
    apply_default(options);
    share_names(seen.calls);
    for (const auto& [name, sizes] : seen.fixed)
        if (!options.map_input_dims.contains(name))
            fix(name, sizes, options);
}

void input_sizes::name_dimensions() {
    for_each_open(inputs_, [&](graph_input& /*input*/, std::size_t /*axis*/, const dimension& dim) {
        if (!dim.name.empty() && !is_placeholder(dim.name))
            ranges_[dim.name] = any_size;
    });
    for_each_open(inputs_, [&](graph_input& input, std::size_t axis, const dimension& dim) {
        const std::string written = dim.name;
        if (written.empty() || is_placeholder(written))
            give_own_name(input, axis, any_size);
        if (is_placeholder(written))
            placeholders_[written].push_back(dim.name);
    });
}

void input_sizes::give_own_name(graph_input& input, std::size_t axis, interval range) {
    std::string& name = input.dims->at(axis).name;
    name = to_text(input.name, "_dim", axis);
    while (!ranges_.emplace(name, range).second)
        name += '_';
}

/// Dimensions of one name keep one symbol, unless they differed in a call.
void input_sizes::share_names(const std::vector<input_dims>& calls) {
    using history = std::vector<std::optional<std::int64_t>>;
    std::map<std::string, std::map<history, std::string>> symbols;
    if (!calls.empty())
        call_.emplace();
    for_each_open(inputs_, [&](graph_input& input, std::size_t axis, dimension& dim) {
        const interval range = ranges_.at(dim.name);
        if (range.low == range.high)
            return;
        history sizes;
        for (const input_dims& call : calls)
            sizes.push_back(size_at(call, input.name, axis));
        std::map<history, std::string>& known = symbols[dim.name];
        if (known.contains(sizes) && !any_sizes_)
            dim.name = known.at(sizes);
        else if (!known.empty())
            give_own_name(input, axis, range);
        known.emplace(sizes, dim.name);

        guard_.places[dim.name].push_back({input.name, axis});
        if (!input.optional)
            always_given_.insert(dim.name);
        if (call_ && sizes.back())
            call_->emplace(dim.name, *sizes.back());
    });
}

expr input_sizes::merged(const expr& e) const {
    return e.transform([&](const expr& symbol) {
        if (!ranges_.contains(symbol.name()))
            return symbol;
        const auto found = matches_.find(symbol.name());
        // Two sizes of different ranges may match, and a symbol has only one.
        return expr::symbol(found == matches_.end() ? symbol.name() : found->second);
    });
}

bool input_sizes::may_match(const std::string& first, const std::string& second) const {
    const auto has_both = [&](const auto& word) {
        return std::ranges::count(word.second, first) != 0 && std::ranges::count(word.second, second) != 0;
    };
    return std::ranges::any_of(placeholders_, has_both) &&
           (!call_ || (call_->contains(first) && call_->contains(second) && call_->at(first) == call_->at(second)));
}

void input_sizes::find_match(const expr& condition) {
    if (placeholders_.empty() || any_sizes_)
        return;
    const expr need = merged(condition);
    const std::vector<expr> symbols = need.symbols();
    for (std::size_t i = 0; i < symbols.size(); ++i) {
        for (std::size_t j = i + 1; j < symbols.size(); ++j) {
            const std::string& first = symbols[i].name();
            const std::string& second = symbols[j].name();
            if (!may_match(first, second) || !seems_to_equate(need, first, second))
                continue;
            for (auto& [name, kept] : matches_)
                kept = kept == second ? first : kept;
            matches_[second] = first;
            return;
        }
    }
}

bool input_sizes::merge_matches() {
    if (matches_.empty())
        return false;
    for (expr& condition : guard_.conditions)
        condition = merged(condition);
    for_each_open(inputs_, [&](graph_input& /*input*/, std::size_t /*axis*/, dimension& dim) {
        if (const auto found = matches_.find(dim.name); found != matches_.end())
            dim.name = found->second;
    });
    for (const auto& [name, kept] : std::exchange(matches_, {})) {
        std::ranges::move(guard_.places[name], std::back_inserter(guard_.places[kept]));
        guard_.places.erase(name);
        if (always_given_.contains(name))
            always_given_.insert(kept);
        const interval other = ranges_.at(name);
        interval& range = ranges_.at(kept);
        if (other.low <= range.high && range.low <= other.high)
            range = {std::max(range.low, other.low), std::min(range.high, other.high)};
    }
    return true;
}

std::optional<bool> input_sizes::assume(const expr& condition) {
    if (condition.is_constant())
        return proved(condition);
    const auto is_given = [&](const expr& symbol) { return always_given_.contains(symbol.name()); };
    if (any_sizes_ || !std::ranges::all_of(condition.symbols(), is_given))
        return std::nullopt;
    const bool holds = call_ && condition.evaluate(*call_) != 0;
    // An import that starts again with narrower ranges keeps these, since the ranges may follow from them.
    if (const expr demanded = holds ? condition : negate(condition);
        std::ranges::find(guard_.conditions, demanded) == guard_.conditions.end())
        guard_.conditions.push_back(demanded);
    return holds;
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
    given_.insert(name);
}

void input_sizes::bound(const std::string& name, const std::vector<interval>& ranges) {
    graph_input& input = input_named(name, ranges.size());
    if (input.sequence)
        fail("input '", name, "' is a sequence, whose tensors' sizes cannot be bounded");
    if (input.dims->size() != ranges.size())
        fail("input '", name, "' has ", input.dims->size(), " dimensions, but ", ranges.size(), " ranges were given");
    for (std::size_t d = 0; d < ranges.size(); ++d) {
        dimension& dim = (*input.dims)[d];
        if (dim.size || dim.name.empty() || (given_.contains(dim.name) && ranges_.at(dim.name) != ranges[d])) {
            dim.size.reset();
            give_own_name(input, d, any_size);
            // Such sizes are merged where a node needs them to match, as are those that the file calls `None`.
            placeholders_[""].push_back(dim.name);
        }
        apply(dim.name, ranges[d]);
    }
}

void input_sizes::apply_default(const onnx_options& options) {
    const std::int64_t size = options.default_dim_value;
    if (size != 0 && options.default_dyn_dim_value != any_size)
        fail("give default_dim_value or default_dyn_dim_value, not both");
    const interval range = size != 0 ? interval{size, size} : options.default_dyn_dim_value;
    for (const auto& [name, known] : ranges_)
        if (known == any_size && !given_.contains(name))
            apply(name, range);
}

graph_input& input_sizes::input_named(const std::string& name, std::size_t rank) {
    const auto input = std::ranges::find(inputs_, name, &graph_input::name);
    if (input == inputs_.end()) {
        std::vector<std::string> names;
        for (const graph_input& other : inputs_)
            names.push_back(other.name);
        fail("there is no input named '", name, "'; the inputs are ", names);
    }
    if (!input->dims)
        input->dims.emplace(rank);
    return *input;
}

void input_sizes::fix(const std::string& name, const std::vector<std::int64_t>& sizes, const onnx_options& options) {
    graph_input* input = &input_named(name, sizes.size());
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
