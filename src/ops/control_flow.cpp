#include "src/ops/control_flow.hpp"

#include "src/ir/op_registry.hpp"
#include "src/ir/symbols.hpp"
#include "src/ops/shape_rules.hpp"

#include <algorithm>
#include <unordered_set>

namespace ingot::op {
namespace {

/// Its input, in a call whose sizes meet the condition. Any other call is refused.
struct checked {
    static constexpr std::string_view name = "checked";
    expr condition = 1;
    std::string message;

    static auto reflect(auto& self) {
        return fields(field("condition", self.condition), field("message", self.message));
    }
    shape compute_shape(const input_shapes& inputs) const {
        inputs.require(condition, message);
        return only_input(inputs);
    }
    static argument evaluate(const shape& /*output*/, const input_values& inputs) { return inputs[0]; }
    static instruction_ref decompose(builder& /*b*/, const std::vector<instruction_ref>& inputs) { return inputs[0]; }
};

const op_registration registered{read_sizes{}, define_sizes{}, branch{}, loop{}, stage{}, checked{}};

using symbol_set = std::unordered_set<expr>;
using dim_list = std::vector<std::pair<std::size_t, std::size_t>>;

shape no_results() { return shape{std::vector<shape>{}}; }

void expect_symbols(const std::vector<expr>& defines) {
    if (!std::ranges::all_of(defines, &expr::is_symbol))
        fail("'defines' is ", defines, " but must list symbols");
}

void expect_modules(const input_shapes& inputs, std::size_t count) {
    if (inputs.modules().size() != count)
        fail("it has ", inputs.modules().size(), " submodules but must have ", count);
    for (module_ref body : inputs.modules())
        for (instruction_ref result : body->get_returns())
            if (result->type() == tuple_type)
                fail("'", body->name(), "' must return tensors, but ", result->describe(), " has several results");
}

void expect_flag(const shape& s) {
    if (s.type() != bool_type || s.element_count() != 1)
        fail("the condition is ", s, " but must be one bool");
}

bool is_same_kind(const shape& a, const shape& b) { return a.type() == b.type() && a.ndim() == b.ndim(); }

/// The body takes the inputs from `first` on. Those before `exact` may differ in their dimensions.
void expect_parameters(const input_shapes& inputs, const module& body, std::size_t first, std::size_t exact = 0) {
    const std::vector<instruction_ref>& parameters = body.get_parameters();
    inputs.expect_count(first + parameters.size());
    for (std::size_t i = first; i < inputs.size(); ++i) {
        const shape& taken = parameters[i - first]->get_shape();
        if (i < exact ? !is_same_kind(taken, inputs[i]) : taken != inputs[i])
            fail("input ", i, " is ", inputs[i], " but '", body.name(), "' takes ", taken);
    }
}

void add_defined(const module& body, symbol_set& inner) {
    for (instruction_ref ins : body.instructions())
        for (const expr& symbol : symbols_defined_by(ins))
            inner.insert(symbol);
}

bool uses_any(const expr& e, const symbol_set& symbols) {
    return std::ranges::any_of(e.symbols(), [&](const expr& symbol) { return symbols.contains(symbol); });
}

void name_open_dims(std::vector<shape>& results, const dim_list& open, std::span<const expr> names) {
    if (names.size() != open.size())
        fail("'defines' must have one symbol for each dimension that is known only inside, but there are ", open.size(),
             " of those and ", names.size(), " symbols for them");
    for (std::size_t i = 0; i < open.size(); ++i) {
        shape& result = results[open[i].first];
        std::vector<expr> dims = result.dims();
        dims[open[i].second] = names[i];
        result = result.with_dims(std::move(dims));
    }
}

/// The index, and the dimensions that change.
symbol_set changing_sizes(const loop& op, const module& body) {
    symbol_set changing{op.defines.front()};
    for (std::size_t i = 0; i < op.carried_count(); ++i)
        for (const expr& dim : body.get_parameters()[i]->dims())
            if (op.varies(dim))
                changing.insert(dim);
    return changing;
}

} // namespace

shape read_sizes::compute_shape(const input_shapes& inputs) const {
    const shape& input = only_input(inputs);
    expect_symbols(defines);
    if ((!is_integer(input.type()) && input.type() != bool_type) || input.element_count() != defines.size())
        fail("the input must be ", defines.size(), " integers or bools");
    return no_results();
}

shape define_sizes::compute_shape(const input_shapes& inputs) const {
    inputs.expect_count(0);
    expect_symbols(defines);
    if (values.size() != defines.size())
        fail("there must be one value for each symbol");
    return no_results();
}

dim_list branch::open_dims(const module& first, const module& second) {
    const std::vector<shape> a = first.get_output_shapes();
    const std::vector<shape> b = second.get_output_shapes();
    if (!std::ranges::equal(a, b, is_same_kind))
        fail("the branches give ", a, " and ", b, ", which must agree in number, types and ranks");
    symbol_set inner;
    add_defined(first, inner);
    add_defined(second, inner);
    dim_list open;
    for (std::size_t i = 0; i < a.size(); ++i)
        for (std::size_t d = 0; d < a[i].ndim(); ++d)
            if (a[i].dims()[d] != b[i].dims()[d] || uses_any(a[i].dims()[d], inner))
                open.emplace_back(i, d);
    return open;
}

shape branch::compute_shape(const input_shapes& inputs) const {
    expect_modules(inputs, 2);
    expect_symbols(defines);
    if (when.size() > 1)
        fail("'when' must be one condition");
    if (when.empty())
        expect_flag(inputs[0]);
    for (module_ref body : inputs.modules())
        expect_parameters(inputs, *body, when.empty() ? 1 : 0);
    std::vector<shape> results = inputs.modules()[0]->get_output_shapes();
    name_open_dims(results, open_dims(*inputs.modules()[0], *inputs.modules()[1]), defines);
    return shape{std::move(results)};
}

bool loop::varies(const expr& dim) const { return std::find(defines.begin() + 1, defines.end(), dim) != defines.end(); }

dim_list loop::open_dims(const module& body) const {
    symbol_set inner = changing_sizes(*this, body);
    add_defined(body, inner);
    const std::vector<shape> results = body.get_output_shapes();
    dim_list open;
    for (std::size_t i = carried_count(); i < results.size(); ++i)
        for (std::size_t d = 0; d < results[i].ndim(); ++d)
            if (uses_any(results[i].dims()[d], inner))
                open.emplace_back(i, d);
    return open;
}

shape loop::compute_shape(const input_shapes& inputs) const {
    expect_modules(inputs, 1);
    expect_symbols(defines);
    if (defines.empty())
        fail("'defines' must start with a symbol for the number of the iteration");
    const module& body = *inputs.modules()[0];
    std::vector<shape> results = body.get_output_shapes();
    if (carried < (conditional ? 1 : 0) || carried_count() > std::min(inputs.size(), results.size()))
        fail("it cannot carry ", carried, " values with ", inputs.size(), " inputs and ", results.size(), " results");
    expect_parameters(inputs, body, 0, carried_count());
    const symbol_set changing = changing_sizes(*this, body);
    if (uses_any(trips, symbol_set(defines.begin(), defines.end())))
        fail("'trips' must be known before the loop");

    for (std::size_t i = 0; i < carried_count(); ++i) {
        const shape& taken = body.get_parameters()[i]->get_shape();
        if (!is_same_kind(taken, results[i]))
            fail("carried value ", i, " is ", taken, " before an iteration but ", results[i], " after it");
        for (std::size_t d = 0; d < taken.ndim(); ++d) {
            const expr& dim = taken.dims()[d];
            if (!varies(dim) && (uses_any(dim, changing) || refuted(equal(dim, results[i].dims()[d])) ||
                                 refuted(equal(dim, inputs[i].dims()[d]))))
                fail("axis ", d, " of carried value ", i, " changes, so its size must be a symbol in 'defines'");
        }
        results[i] = taken;
    }
    if (conditional)
        expect_flag(results[0]);

    name_open_dims(results, open_dims(body), std::span{defines}.subspan(changing.size()));
    const expr count = conditional ? defines.front() : max(trips, 0);
    for (std::size_t i = carried_count(); i < results.size(); ++i)
        results[i] = results[i].with_dims(join(std::vector{count}, results[i].dims()));
    return shape{std::move(results)};
}

shape stage::compute_shape(const input_shapes& inputs) const {
    expect_modules(inputs, 1);
    const module& body = *inputs.modules()[0];
    expect_parameters(inputs, body, 0);
    if (has_control(body))
        fail("its body must have no control flow");
    std::vector<shape> results = body.get_output_shapes();
    if (dims.size() != results.size() || conditions.size() != messages.size())
        fail("it needs dimensions for each result, and a message for each condition");
    for (std::size_t i = 0; i < results.size(); ++i) {
        const auto may_be_equal = [](const expr& a, const expr& b) { return !refuted(equal(a, b)); };
        if (!std::ranges::equal(dims[i], results[i].dims(), may_be_equal))
            fail("result ", i, " is ", results[i], " but must have the dimensions ", dims[i]);
        results[i] = results[i].with_dims(dims[i]);
    }
    return shape{std::move(results)};
}

bool is_control(instruction_ref ins) {
    return ins->type() == tuple_type && (ins->is<read_sizes>() || ins->is<define_sizes>() || ins->is<branch>() ||
                                         ins->is<loop>() || ins->is<stage>());
}

bool has_control(const module& m) { return std::ranges::any_of(m.instructions(), is_control); }

} // namespace ingot::op
