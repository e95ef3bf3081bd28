// The random ops.

#include "src/onnx/scope.hpp"
#include "src/onnx/term.hpp"
#include "src/ops/ordering/ordering.hpp"
#include "src/ops/sampling/random_source.hpp"

#include <bit>
#include <cmath>

namespace ingot::onnx {
namespace {

/// With no seed, the key changes with each call and is different for each node.
op::random_source source_of(node& n, const std::optional<double>& seed) {
    op::random_source source{n, seed ? op::random_source::word(n, std::bit_cast<std::uint64_t>(*seed))
                                     : op::random_source::fresh_seed(n)};
    for (const expr& iteration : n.get_scope().iterations())
        source = source.in_iteration(iteration);
    return source;
}

op::random_source source_of(node& n) { return source_of(n, n.find<double>("seed")); }

element_type type_or(node& n, element_type usual) {
    const std::optional<std::int64_t> number = n.find<std::int64_t>("dtype");
    return number ? element_type_of(*number) : usual;
}

/// The op takes its dimensions from its input if it is `like`, else from an attribute.
importer drawing(bool normal, bool like) {
    return [=](node& n) {
        const element_type type = type_or(n, like ? n.input(0)->type() : float_type);
        if (!is_float(type))
            fail("the result must be of floats, not ", type);
        const integer_list listed = like ? integer_list{} : n.required<integer_list>("shape");
        const std::vector<expr> dims = like ? n.input(0)->dims() : std::vector<expr>(listed.begin(), listed.end());
        const op::random_source source = source_of(n);
        if (normal)
            return (source.normal(dims, type) * n.real_or("scale", 1) + n.real_or("mean", 0)).to(type);
        const double low = n.real_or("low", 0);
        return (source.uniform(dims, type) * (n.real_or("high", 1) - low) + low).to(type);
    };
}

term import_bernoulli(node& n) {
    const term chance = real_input(n, 0);
    return (source_of(n).uniform(chance.dims(), chance.type()) < chance).to(type_or(n, n.input(0)->type()));
}

term import_multinomial(node& n) {
    const std::vector<expr> dims = n.input_of_rank(0, 2)->dims();
    const std::int64_t count = n.integer_or("sample_size", 1);
    if (count < 0 || dims[1] == 0)
        fail("'sample_size' must not be negative, and there must be a class");
    const term logits = real_input(n, 0).to(double_type);
    const term below = exp(logits - logits.then(op::reduce{op::reduce_kind::max, {1}})).then(op::scan{.axis = 1});
    // The draws lie above 0, so a class that has no chance is never the first to reach one.
    const term draws = (1 - source_of(n).uniform({dims[0], count}, double_type)) * below.slice(1, -1, dims[1]);
    const term chosen{n, n.add(op::search_sorted{1}, below.get(), draws.get())};
    return min(chosen, dims[1] - 1).to(type_or(n, int32_type));
}

outputs import_dropout(node& n) {
    instruction_ref x = n.input(0);
    if (!n.has_input(2) || (n.is_constant(2) && n.real(2) == 0)) {
        n.ignore("ratio");
        n.ignore("seed");
        n.ignore_input(1);
        return op::input_refs{x, n.broadcast(n.scalar(n.opset() < 10 ? x->type() : bool_type, 1), x->dims())};
    }
    const term wide = real_input(n, 0);
    const term given = n.has_input(1) ? input_term(n, 1).to(wide.type()) : term{n, n.scalar(wide.type(), 0.5)};
    const term ratio = where(input_term(n, 2).reshaped({}), given.reshaped({}), 0);
    const term is_dropped = source_of(n, n.find<std::int64_t>("seed")).uniform(x->dims(), wide.type()) < ratio;
    return op::input_refs{where(is_dropped, 0, wide / (1 - ratio)).to(x->type()).get(),
                          term::call("not", {is_dropped}).get()};
}

const importer_registration registered{
    {"Bernoulli", import_bernoulli},
    {"Dropout", import_dropout},
    {"Multinomial", import_multinomial},
    {"RandomNormal", drawing(true, false)},
    {"RandomNormalLike", drawing(true, true)},
    {"RandomUniform", drawing(false, false)},
    {"RandomUniformLike", drawing(false, true)},
};

} // namespace
} // namespace ingot::onnx
