#include "test/ops/harness.hpp"

#include "src/ops/control_flow.hpp"
#include "src/ops/evaluation.hpp"
#include "targets/ref/ref.hpp"

#include <ingot/builder.hpp>

#include <numeric>

namespace ingot::test {
namespace {

std::string size_name(std::size_t size) { return to_text("n", size); }

/// The inputs' shapes, with symbols for the sizes of the first `symbolic` of them.
std::vector<shape> shapes_of(const input_values& inputs, std::size_t symbolic = 0) {
    std::vector<shape> shapes;
    for (const argument& input : inputs) {
        std::vector<expr> dims;
        for (const std::size_t size : input.get_shape().lens())
            dims.push_back(shapes.size() < symbolic && size != 1 ? expr::symbol(size_name(size)) : expr{size});
        shapes.push_back(input.get_shape().with_dims(dims));
    }
    return shapes;
}

instruction_ref add_with_parameters(module& m, const operation& op, const std::vector<shape>& shapes) {
    std::vector<instruction_ref> parameters;
    for (const shape& s : shapes)
        parameters.push_back(m.add_parameter(to_text("x", parameters.size()), s));
    instruction_ref result = m.add_instruction(op, parameters);
    m.add_return({result});
    return result;
}

argument run_module(const module& m, const input_values& inputs) {
    parameter_map named;
    for (const argument& input : inputs)
        named.emplace(to_text("x", named.size()), input);
    return ref::make_executable(m, {}).eval(named).front();
}

void decompose_fully(module& m) {
    for (bool changed = true; changed; m.remove_dead_code()) {
        changed = false;
        for (instruction_ref ins : m.instructions()) {
            if (!ins->get_operator().can_decompose())
                continue;
            builder b{m, ins};
            instruction_ref parts = ins->get_operator().decompose(b, ins->inputs());
            CHECK_EQ(parts->get_shape(), ins->get_shape());
            m.replace_instruction(ins, parts);
            changed = true;
        }
    }
}

/// Evaluates a view as a kernel would: one index map, in symbols, is evaluated at each position.
reals follow_index_map(const operation& op, const std::vector<shape>& shapes, const input_values& inputs) {
    symbol_values values;
    for (const argument& input : inputs)
        for (const std::size_t size : input.get_shape().lens())
            values[size_name(size)] = static_cast<std::int64_t>(size);
    const auto element = [&](std::size_t input, const tensor_index& index) {
        const std::vector<expr>& dims = inputs[input].get_shape().dims();
        REQUIRE_EQ(index.size(), dims.size());
        std::int64_t offset = 0;
        for (std::size_t d = 0; d < dims.size(); ++d) {
            const std::int64_t position = index[d].evaluate(values);
            REQUIRE((position >= 0 && position < dims[d].constant()));
            offset = offset * dims[d].constant() + position;
        }
        return op::elements<double>{inputs[input]}[offset];
    };

    std::vector<std::function<void()>> lookups;
    const auto lookup = [&](std::size_t input, const tensor_index& index, const expr& extent) {
        const std::string name = to_text("lookup", lookups.size());
        lookups.emplace_back([=, &values] {
            values[name] = (static_cast<std::int64_t>(element(input, index)) % extent).evaluate(values);
        });
        return expr::index(name, extent);
    };
    const shape output = infer(op, shapes).first;
    const tensor_index index = index_symbols("i", output.dims());
    const index_map map = op.source_of({shapes, output, index, lookup});

    reals result;
    op::for_each_index(op::extents_of(output.substitute(values)), [&](const integers& at) {
        for (std::size_t d = 0; d < at.size(); ++d)
            if (index[d].is_symbol())
                values[index[d].name()] = at[d];
        for (const auto& each : lookups)
            each();
        reals found;
        for (const index_source& source : map.sources)
            if (source.when.evaluate(values) != 0)
                found.push_back(element(source.input, source.index));
        REQUIRE_LE(found.size(), 1);
        result.push_back(found.empty() ? map.fill : found.front());
    });
    return result;
}

} // namespace

argument floats(const integers& dims, const reals& values, element_type type) {
    return argument::from_values(shape{type, dims}, values);
}

argument ints(const integers& dims, const integers& values, element_type type) {
    return argument::from_values(shape{type, dims}, values);
}

argument counting(const integers& dims) {
    reals values(static_cast<std::size_t>(op::count_of(dims)));
    std::iota(values.begin(), values.end(), 0);
    return floats(dims, values);
}

argument noise(const integers& dims, element_type type) {
    static std::uint64_t seed = 0;
    return generate_argument(shape{type, dims}, ++seed);
}

argument run(const operation& op, const input_values& inputs) {
    module m;
    add_with_parameters(m, op, shapes_of(inputs));
    return run_module(m, inputs);
}

std::vector<argument> run_all(const operation& op, const input_values& inputs) {
    module m;
    std::vector<instruction_ref> constants;
    for (const argument& input : inputs)
        constants.push_back(m.add_literal(literal{input}));
    m.add_return(op::add_with_results(m, {}, op, constants));
    return ref::make_executable(m, {}).eval({});
}

std::pair<shape, std::size_t> infer(const operation& op, const std::vector<shape>& inputs) {
    const input_shapes shapes{inputs};
    const shape result = op.compute_shape(shapes);
    return {result, shapes.checks().size()};
}

void check_refusal(const operation& op, const std::vector<shape>& inputs, const char* words) {
    INFO(op);
    CHECK_THROWS_WITH_AS(infer(op, inputs), doctest::Contains(words), error);
}

void check_close(const argument& actual, const reals& expected, double tolerance) {
    const auto close = [&](double a, double b) {
        if (!std::isfinite(b))
            return a == b || (std::isnan(a) && std::isnan(b));
        return std::abs(a - b) <= tolerance * std::max(1.0, std::abs(b));
    };
    INFO(to_text(actual.reals(), " should be ", expected));
    CHECK(std::ranges::equal(actual.reals(), expected, close));
}

void check_index_map(const operation& op, const input_values& inputs, std::size_t first_fixed) {
    INFO(op);
    const argument expected = run(op, inputs);
    for (const std::size_t symbolic : {std::size_t{0}, first_fixed})
        check_close(expected, follow_index_map(op, shapes_of(inputs, symbolic), inputs), 0);
}

void check_decomposition(const operation& op, const input_values& inputs, std::size_t first_fixed) {
    for (const std::size_t symbolic : {std::size_t{0}, first_fixed})
        check_decomposition(op, shapes_of(inputs, symbolic), inputs);
}

void check_decomposition(const operation& op, const std::vector<shape>& shapes, const input_values& inputs) {
    INFO(op, " of ", shape{shapes});
    REQUIRE(op.can_evaluate());
    REQUIRE(op.can_decompose());
    const argument expected = run(op, inputs);
    module m;
    add_with_parameters(m, op, shapes);
    decompose_fully(m);
    const argument actual = run_module(m, inputs);
    REQUIRE_EQ(actual.get_shape(), expected.get_shape());

    // Steps in float32 err by a few units in its last place, which moves a narrower result by at most one of its own.
    const element_type type = expected.get_shape().type();
    const double unit = is_float(type) ? std::ldexp(1.0, -format_of(type).mantissa_bits) : 0;
    check_close(actual, expected.reals(), type == compute_type(type) ? 8 * unit : unit);
}

} // namespace ingot::test
