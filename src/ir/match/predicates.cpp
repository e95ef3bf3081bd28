#include <ingot/matcher.hpp>

#include <algorithm>
#include <cmath>

namespace ingot::match {
namespace {

using predicate = bool (*)(instruction_ref);

template <predicate Holds>
constexpr named_pattern if_so{[] { return where(Holds); }};
template <predicate Holds>
constexpr named_pattern unless{[] { return where(std::not_fn(Holds)); }};

bool always(instruction_ref /*ins*/) { return true; }
bool is_tuple(instruction_ref ins) { return ins->type() == tuple_type; }
bool is_dynamic(instruction_ref ins) { return ins->get_shape().dynamic(); }
bool is_broadcast(instruction_ref ins) { return ins->name() == "broadcast" || ins->name() == "multibroadcast"; }

bool is_reduction(instruction_ref ins) {
    return ins->name().starts_with("reduce_") || ins->name() == "argmin" || ins->name() == "argmax";
}

bool has_one_input(instruction_ref ins) {
    return !ins->inputs().empty() &&
           std::ranges::adjacent_find(ins->inputs(), std::not_equal_to{}) == ins->inputs().end();
}

bool has_one_input_shape(instruction_ref ins) {
    return !ins->inputs().empty() && std::ranges::adjacent_find(ins->inputs(), std::not_equal_to{},
                                                                &instruction::get_shape) == ins->inputs().end();
}

bool has_no_use(instruction_ref ins) {
    return ins->outputs().empty() && !ins->is_return() &&
           (ins->get_module().insert_end() != ins->get_module().end() ||
            ins->get_module().get_returns() != std::vector{ins});
}

bool has_one_user(instruction_ref ins) {
    const std::vector<instruction_ref>& users = ins->outputs();
    return users.empty() ? !has_no_use(ins) : std::ranges::adjacent_find(users, std::not_equal_to{}) == users.end();
}

/// True if there are elements, and all satisfy the predicate, which takes their addresses.
template <class Holds>
bool all_elements(const literal& values, const Holds& holds) {
    const std::size_t size = size_of(values.get_shape().type());
    for (std::size_t i = 0; i < values.get_shape().elements(); ++i)
        if (!holds(values.data() + (i * size)))
            return false;
    return values.get_shape().elements() > 0;
}

bool is_uniform_literal(instruction_ref ins) {
    return ins->is_literal() && all_elements(ins->get_literal(), [&](const char* element) {
               const element_type type = ins->type();
               const char* first = ins->get_literal().data();
               return is_float(type) ? read_real(type, element) == read_real(type, first)
                                     : read_integer(type, element) == read_integer(type, first);
           });
}

/// True if `ins`, or what it views with strides alone, satisfies the predicate.
bool comes_through(instruction_ref ins, predicate holds) {
    constexpr std::array strided{"broadcast", "multibroadcast", "transpose", "slice", "squeeze", "unsqueeze"};
    for (; std::ranges::find(strided, ins->name()) != strided.end(); ins = ins->input(0))
        if (holds(ins))
            return true;
    return false;
}

bool repeats_elements(instruction_ref view) {
    return is_broadcast(view) && view->get_shape().element_count() != view->input(0)->get_shape().element_count();
}

bool reorders_elements(instruction_ref view) {
    if (view->name() != "transpose")
        return false;
    auto order = view->get_operator().get_attributes().at(0).content.to<std::vector<std::size_t>>();
    std::erase_if(order, [&](std::size_t axis) { return view->input(0)->dims()[axis] == 1; });
    return !std::ranges::is_sorted(order);
}

bool is_broadcast_view(instruction_ref ins) { return comes_through(ins, repeats_elements); }
bool is_transposed_view(instruction_ref ins) { return comes_through(ins, reorders_elements); }
bool is_standard(instruction_ref ins) { return !is_tuple(ins) && !is_broadcast_view(ins) && !is_transposed_view(ins); }
bool is_single(instruction_ref ins) { return !is_tuple(ins) && ins->get_shape().element_count() == 1; }

bool is_scalar_view(instruction_ref ins) {
    return is_single(ins) || comes_through(ins, [](instruction_ref view) { return is_single(view->input(0)); });
}

} // namespace

constinit const named_pattern any = if_so<always>;
constinit const named_pattern none = unless<always>;

pattern name_in(std::vector<std::string> names) {
    return where([names = std::move(names)](instruction_ref ins) {
        return std::ranges::find(names, ins->name()) != names.end();
    });
}

pattern name(const std::unordered_set<std::string>& names) { return name_in({names.begin(), names.end()}); }

pattern name_contains(std::string part) {
    return where([part = std::move(part)](instruction_ref ins) { return ins->name().find(part) != std::string::npos; });
}

pattern has_op_value(std::string name, value expected) {
    return where([wanted = attribute{std::move(name), std::move(expected)}](instruction_ref ins) {
        const operation& op = ins->get_operator();
        const attributes all = op.get_attributes();
        if (std::ranges::find(all, wanted.name, &attribute::name) == all.end())
            return false;
        // The op reads the value as `make_op` would, so that 1 equals 1.0, and an item equals a list of it.
        try {
            return op.with_attributes({wanted}) == op;
        } catch (const error&) {
            return false;
        }
    });
}

pattern has_attribute(std::string name) {
    return where(
        [name = std::move(name)](instruction_ref ins) { return ins->get_operator().attributes().contains(name); });
}

constinit const named_pattern pointwise{[] { return has_attribute("pointwise"); }};
constinit const named_pattern reduce = if_so<is_reduction>;
constinit const named_pattern broadcast = if_so<is_broadcast>;

pattern nargs(std::size_t count) {
    return where([count](instruction_ref ins) { return ins->inputs().size() == count; });
}

constinit const named_pattern same_inputs = if_so<has_one_input>;
constinit const named_pattern same_input_shapes = if_so<has_one_input_shape>;
constinit const named_pattern used_once = if_so<has_one_user>;
constinit const named_pattern is_unused = if_so<has_no_use>;

constinit const named_pattern is_literal{[] { return where(&instruction::is_literal); }};
constinit const named_pattern is_constant{[] { return where(&instruction::can_eval); }};
constinit const named_pattern has_same_value = if_so<is_uniform_literal>;

pattern literal_value_checker(std::function<bool(const literal&)> predicate) {
    return skip_broadcasts_converts(where([predicate = std::move(predicate)](instruction_ref ins) {
        return ins->is_literal() && predicate(ins->get_literal());
    }));
}

pattern has_value(double x, std::size_t atol, std::size_t rtol) {
    const double epsilons = static_cast<double>(atol) + (static_cast<double>(rtol) * std::abs(x));
    return literal_value_checker([=](const literal& values) {
        const element_type type = values.get_shape().type();
        const double wanted = is_float(type) ? round_to(type, x) : x;
        const double slack =
            is_float(type) && std::isfinite(wanted) ? std::ldexp(epsilons, -format_of(type).mantissa_bits) : 0;
        return all_elements(values, [&](const char* element) {
            const double given = read_real(type, element);
            return given == wanted || std::abs(given - wanted) < slack;
        });
    });
}

pattern ndim(std::size_t rank) {
    return where([rank](instruction_ref ins) { return !is_tuple(ins) && ins->dims().size() == rank; });
}

pattern nelements(std::size_t count) {
    return where([count](instruction_ref ins) { return !is_tuple(ins) && ins->get_shape().element_count() == count; });
}

constinit const named_pattern not_tuple = unless<is_tuple>;
constinit const named_pattern dynamic_shape = if_so<is_dynamic>;
constinit const named_pattern symbolic_shape = if_so<is_dynamic>;
constinit const named_pattern static_shape = unless<is_dynamic>;
constinit const named_pattern not_dynamic_shape = unless<is_dynamic>;
constinit const named_pattern broadcast_shape = if_so<is_broadcast_view>;
constinit const named_pattern transpose_shape = if_so<is_transposed_view>;
constinit const named_pattern standard_shape = if_so<is_standard>;
constinit const named_pattern not_standard_shape = unless<is_standard>;
constinit const named_pattern scalar_shape = if_so<is_scalar_view>;

} // namespace ingot::match
