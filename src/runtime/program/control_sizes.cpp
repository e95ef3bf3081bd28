#include "src/runtime/program/control_sizes.hpp"

#include <ingot/error.hpp>

#include <algorithm>
#include <set>

namespace ingot::runtime {
namespace {

bool is_device_read(const control_step& step) {
    const auto* read = std::get_if<read_step>(&step);
    return read != nullptr && read->from.where != buffer_ref::space::input;
}

std::vector<expr> symbols_of(const control_step& step) {
    if (const auto* read = std::get_if<read_step>(&step))
        return read->symbols;
    const auto* define = std::get_if<define_step>(&step);
    return define != nullptr ? define->symbols : std::vector<expr>{};
}

template <class Names>
bool has_output_sizes(const host_program& program, const Names& known) {
    for (const tensor_info& output : program.outputs)
        for (const expr& dim : output.type.dims())
            for (const expr& symbol : dim.symbols())
                if (!known.contains(symbol.name()))
                    return false;
    return true;
}

} // namespace

void define_sizes(std::span<const expr> symbols, std::span<const std::int64_t> numbers, const std::string& origin,
                  symbol_values& sizes) {
    for (std::size_t i = 0; i < symbols.size(); ++i) {
        if (const interval range = symbols[i].range(); numbers[i] < range.low || numbers[i] > range.high)
            fail(origin, ": the size ", symbols[i], " is ", numbers[i], ", but must be from ", range.low, " to ",
                 range.high);
        sizes[symbols[i].name()] = numbers[i];
    }
}

void read_sizes(std::span<const expr> symbols, const argument& elements, const std::string& origin,
                symbol_values& sizes) {
    const std::vector<std::int64_t> numbers = elements.integers();
    if (numbers.size() != symbols.size())
        fail(origin, ": there are ", numbers.size(), " values for ", symbols.size(), " sizes");
    if (elements.get_shape().type() == uint64_type &&
        std::ranges::any_of(numbers, [](std::int64_t x) { return x < 0; }))
        fail(origin, ": a size is 2^63 or more");
    define_sizes(symbols, numbers, origin, sizes);
}

void check_sizes(const expr& condition, const std::string& message, const symbol_values& sizes) {
    if (condition.evaluate(sizes) != 0)
        return;
    std::string values;
    for (const expr& symbol : condition.symbols())
        values += to_text(values.empty() ? "; " : ", and ", symbol, " is ", symbol.evaluate(sizes));
    fail(message, values);
}

void define_sizes(const define_step& step, symbol_values& sizes) {
    std::vector<std::int64_t> numbers(step.symbols.size());
    for (std::size_t i = 0; i < numbers.size(); ++i)
        numbers[i] = step.values.at(i).evaluate(sizes);
    define_sizes(step.symbols, numbers, step.origin, sizes);
}

bool reads_from_device(const host_program& program) { return std::ranges::any_of(program.control, is_device_read); }

bool predicts_output_sizes(const host_program& program) {
    if (!reads_from_device(program))
        return true;
    std::set<std::string> known;
    const auto add = [&](const std::vector<expr>& symbols) {
        for (const expr& symbol : symbols)
            if (symbol.is_symbol())
                known.insert(symbol.name());
    };
    for (const tensor_info& input : program.inputs)
        add(input.type.dims());
    const auto first_unknown = std::ranges::find_if(program.control, [](const control_step& step) {
        return is_device_read(step) || std::holds_alternative<jump_step>(step);
    });
    for (auto step = program.control.begin(); step != first_unknown; ++step)
        add(symbols_of(*step));
    // A loop gives its symbols their first values ahead of its first jump, and their last ones behind it.
    for (auto step = first_unknown; step != program.control.end(); ++step)
        for (const expr& symbol : symbols_of(*step))
            known.erase(symbol.name());
    return has_output_sizes(program, known);
}

symbol_values predict_output_sizes(const host_program& program, symbol_values sizes, const parameter_map& inputs) {
    if (has_output_sizes(program, sizes))
        return sizes;
    for (std::size_t next = 0; next < program.control.size() && !is_device_read(program.control[next]);) {
        const control_step& step = program.control[next++];
        if (const auto* define = std::get_if<define_step>(&step)) {
            define_sizes(*define, sizes);
        } else if (const auto* check = std::get_if<check_step>(&step)) {
            check_sizes(check->condition, check->message, sizes);
        } else if (const auto* jump = std::get_if<jump_step>(&step)) {
            next = jump->condition.evaluate(sizes) != 0 ? jump->to : next;
        } else if (const auto* read = std::get_if<read_step>(&step)) {
            const std::string& name = program.inputs.at(read->from.index).name;
            const auto given = inputs.find(name);
            if (given == inputs.end() || !given->second.on_host())
                fail("the outputs' shapes depend on the elements of input '", name, "', so give it as a host tensor");
            read_sizes(read->symbols, given->second, read->origin, sizes);
        }
    }
    return sizes;
}

} // namespace ingot::runtime
