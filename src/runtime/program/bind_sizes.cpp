#include "src/runtime/program/executable_impl.hpp"

#include <ingot/error.hpp>

#include <algorithm>
#include <utility>

namespace ingot {
namespace {

using shape_map = std::map<std::string, shape>;

std::string list_of(const std::vector<tensor_info>& inputs) {
    if (inputs.empty())
        return "the program has no inputs";
    std::string text = "the program's inputs are ";
    for (const tensor_info& input : inputs)
        text += to_text(&input == inputs.data() ? "'" : ", '", input.name, "' ", input.type);
    return text;
}

/// Gives each symbol the value of the first dimension that is that symbol alone, and remembers which that was.
class size_binder {
public:
    size_binder(const std::vector<tensor_info>& inputs, const shape_map& given, bool can_recompile)
        : given_(given), can_recompile_(can_recompile) {
        // The search for a wrong name is quadratic, and a model's weights may be hundreds of inputs.
        const auto is_given = [&](const tensor_info& input) { return given.contains(input.name); };
        const bool are_all_known = std::cmp_equal(std::ranges::count_if(inputs, is_given), given.size());
        for (const auto& [name, type] : given)
            if (!are_all_known && std::ranges::find(inputs, name, &tensor_info::name) == inputs.end())
                fail("there is no input '", name, "'; ", list_of(inputs));
        for (const tensor_info& input : inputs) {
            if (!given.contains(input.name))
                fail("input '", input.name, "' is missing; ", list_of(inputs));
            bind(input);
        }
        for (const tensor_info& input : inputs)
            compare(input);
    }

    const symbol_values& values() const { return values_; }

    /// Says where each symbol of `e` got its value, after "; ". It is empty if there are none.
    std::string origins(const expr& e) const {
        std::string text;
        for (const expr& symbol : e.symbols()) {
            const auto& [input, axis] = origins_.at(symbol.name());
            text += to_text(text.empty() ? "; " : ", and ", symbol, " is ", symbol.evaluate(values_), " from axis ",
                            axis, " of input '", input, "' ", given_.at(input));
        }
        return text;
    }

private:
    template <class... Parts>
    [[noreturn]] void refuse(const tensor_info& input, const Parts&... reason) const {
        fail("input '", input.name, "' is ", given_.at(input.name), ", but ", input.type, " is expected: ", reason...);
    }

    void bind(const tensor_info& input) {
        const shape& actual = given_.at(input.name);
        if (actual.type() != input.type.type())
            refuse(input, "convert its elements to ", input.type.type());
        if (actual.ndim() != input.type.ndim())
            refuse(input, "its rank must be ", input.type.ndim());
        if (actual.dynamic())
            refuse(input, "its sizes must be numbers");

        for (std::size_t axis = 0; axis < actual.ndim(); ++axis) {
            const expr& dim = input.type.dims()[axis];
            if (!dim.is_symbol())
                continue;
            const std::int64_t size = actual.dims()[axis].constant();
            if (const interval range = dim.range(); size < range.low || size > range.high)
                refuse(input, dim, " must be from ", range.low, " to ", range.high);
            values_.try_emplace(dim.name(), size);
            origins_.try_emplace(dim.name(), input.name, axis);
        }
    }

    void compare(const tensor_info& input) const {
        const char* advice = "; in an ONNX model, any_sizes (--any-sizes) lets sizes of one name differ";
        const shape& actual = given_.at(input.name);
        for (std::size_t axis = 0; axis < actual.ndim(); ++axis) {
            const expr& dim = input.type.dims()[axis];
            if (const std::int64_t size = dim.evaluate(values_); size != actual.dims()[axis].constant())
                refuse(input, "axis ", axis, " must have size ", size, origins(dim),
                       dim.is_symbol() && !can_recompile_ ? advice : "");
        }
    }

    const shape_map& given_;
    bool can_recompile_;
    symbol_values values_;
    std::map<std::string, std::pair<std::string, std::size_t>> origins_;
};

} // namespace

symbol_values executable_impl::bind_sizes(const shape_map& given) const {
    const size_binder binder(inputs, given, recompiler != nullptr);
    for (const auto& [condition, message] : checks)
        if (condition.evaluate(binder.values()) == 0)
            fail(message, binder.origins(condition));
    return binder.values();
}

symbol_values executable_impl::bind_sizes(const parameter_map& given) const {
    shape_map shapes;
    for (const auto& [name, tensor] : given) {
        if (tensor.is_sequence())
            fail("input '", name, "' is a sequence, but the program has no such input; ", list_of(inputs));
        shapes.emplace(name, tensor.get_shape());
    }
    return bind_sizes(shapes);
}

} // namespace ingot
