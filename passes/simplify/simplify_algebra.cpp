#include "passes/analysis/graph_facts.hpp"
#include "passes/passes.hpp"
#include "src/ops/attention/fused_attention.hpp"
#include "src/ops/primitives.hpp"

#include <ingot/builder.hpp>

#include <algorithm>
#include <cmath>
#include <unordered_set>

namespace ingot::passes {
namespace {

using match::any;
using match::arg;
using match::either_arg;
using match::name;

/// Every element is `x`, with the same sign.
match::pattern everywhere(double x) {
    return match::where([x](instruction_ref ins) {
        const auto value = uniform_value(ins);
        return value == x && (!is_float(ins->type()) || std::signbit(*value) == std::signbit(x));
    });
}

/// True if `ins` is computed element for element from an attention's products.
bool is_score(instruction_ref ins) {
    std::unordered_set<instruction_ref> seen;
    for (std::vector<instruction_ref> pending{ins}; !pending.empty();) {
        instruction_ref next = pending.back();
        pending.pop_back();
        if (next->is<op::attention_scores>())
            return true;
        if (is_elementwise(next) && seen.insert(next).second)
            pending.insert(pending.end(), next->inputs().begin(), next->inputs().end());
    }
    return false;
}

/// An op whose result is one of its inputs. Among floats, -0 + 0 is 0, so only -0 adds nothing.
struct drop_neutral_op {
    static auto matcher() {
        const match::pattern kept = any().bind("kept");
        return match::any_of({
            name("mul", "logical_and")(either_arg(0, 1)(kept, everywhere(1))),
            name("add", "logical_or", "logical_xor")(either_arg(0, 1)(kept, everywhere(-0.0))),
            name("sub")(arg(0)(kept), arg(1)(everywhere(0))),
            name("div", "pow")(arg(0)(kept), arg(1)(everywhere(1))),
            name("where")(arg(0)(everywhere(1)), arg(1)(kept)),
            name("where")(arg(0)(everywhere(0)), arg(2)(kept)),
            name("where")(arg(1)(kept), arg(2)(kept)),
            name("not")(arg(0)(name("not")(arg(0)(kept)))),
            name("neg")(arg(0)(name("neg")(arg(0)(kept)))),
        });
    }
    static void apply(module& m, const match::result& found) {
        instruction_ref kept = found["kept"];
        // An attention needs its products, even behind a mask that hides them all.
        const auto drops_scores = [&](instruction_ref input) { return input != kept && is_score(input); };
        if (kept->get_shape() == found.root->get_shape() &&
            (found.root->name() != "where" || std::ranges::none_of(found.root->inputs(), drops_scores)))
            m.replace_instruction(found.root, kept);
    }
};

struct small_power {
    static auto matcher() { return name("pow")(arg(1)(match::any_of({everywhere(2), everywhere(3), everywhere(-1)}))); }
    static void apply(module& m, const match::result& found) {
        builder b{m, found.root};
        const auto exponent = uniform_value(found.root->input(1));
        // The square inside a cube must not be rounded to a narrow type.
        const element_type type = found.root->type();
        instruction_ref x = b.convert(found.root->input(0), exponent == 3 ? compute_type(type) : type);
        instruction_ref result =
            exponent == -1 ? b.add(make_op("div"), b.scalar_like(x, 1), x) : b.add(make_op("mul"), x, x);
        if (exponent == 3)
            result = b.convert(b.add(make_op("mul"), result, x), type);
        m.replace_instruction(found.root, result);
    }
};

struct reciprocal_root {
    static auto matcher() {
        return name("div")(arg(0)(everywhere(1)), arg(1)(name("sqrt")(match::used_once()).bind("root")));
    }
    static void apply(module& m, const match::result& found) {
        m.replace_instruction(found.root, make_op("rsqrt"), found["root"]->input(0));
    }
};

/// Only a power of two has an exact reciprocal; with any other, `floor(x / c)` could change.
struct divide_by_power_of_two {
    static auto matcher() { return name("div"); }
    static void apply(module& m, const match::result& found) {
        const auto divisor = uniform_value(found.root->input(1));
        const element_type type = found.root->type();
        int exponent = 0;
        if (!divisor || !is_float(type) || std::fabs(std::frexp(*divisor, &exponent)) != 0.5 ||
            round_to(type, 1 / *divisor) * *divisor != 1)
            return;
        instruction_ref x = found.root->input(0);
        m.replace_instruction(found.root, make_op("mul"), x, builder{m, found.root}.scalar_like(x, 1 / *divisor));
    }
};

/// A conversion that loses nothing need not happen ahead of another.
struct merge_converts {
    static bool holds_every_value(element_type wide, element_type narrow) {
        if (narrow == bool_type)
            return true;
        if (is_float(narrow))
            return wide == double_type || (wide == float_type && narrow != double_type);
        return false;
    }

    static auto matcher() { return name("convert"); }
    static void apply(module& m, const match::result& found) {
        const element_type type = found.root->type();
        instruction_ref source = found.root->input(0);
        if (source->is<op::convert>() && holds_every_value(source->type(), source->input(0)->type()))
            source = source->input(0);
        // Saturation turns the infinity of an FP8 type into a number, even from that same type.
        if (source->type() == type && type != fp8e5m2_type)
            m.replace_instruction(found.root, source);
        else if (source != found.root->input(0))
            m.replace_instruction(found.root, operation{found.root->get_operator()}, source);
    }
};

struct reduce_of_one_element {
    static auto matcher() {
        return match::where([](instruction_ref ins) {
            return ins->is<op::reduce>() && ins->get_shape() == ins->input(0)->get_shape();
        });
    }
    static void apply(module& m, const match::result& found) {
        m.replace_instruction(found.root, found.root->input(0));
    }
};

} // namespace

void simplify_algebra::apply(module& m) {
    match::find_matches(m, drop_neutral_op{}, small_power{}, reciprocal_root{}, divide_by_power_of_two{},
                        merge_converts{}, reduce_of_one_element{});
}

} // namespace ingot::passes
