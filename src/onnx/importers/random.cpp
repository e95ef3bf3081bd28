// The random ops. Each number is a hash of a key and its own position, so it needs no state and fuses like any other.

#include "src/onnx/scope.hpp"
#include "src/onnx/term.hpp"
#include "src/ops/entropy.hpp"
#include "src/ops/ordering/ordering.hpp"

#include <bit>
#include <cmath>
#include <numbers>

namespace ingot::onnx {
namespace {

/// SplitMix64 (Steele, Lea and Flood), which can jump to any place in its stream.
class random_source {
public:
    /// With no seed, the key changes with each call and is different for each node.
    random_source(node& n, const std::optional<double>& seed) : node_(&n), key_(mixed(key_of(seed))) {
        // Each iteration of each loop around the node has a key of its own. Keys step by another constant than the
        // numbers do, so that no key is also a number.
        constexpr std::uint64_t iteration_step = 0xd1b54a32d192ed03;
        for (const expr& iteration : n.get_scope().iterations()) {
            const term place = term{n, sizes_as_tensor(n, shape{int64_type}, {iteration + 1})}.to(uint64_type);
            key_ = mixed(key_ + place * word(iteration_step));
        }
    }
    explicit random_source(node& n) : random_source(n, n.find<double>("seed")) {}

    /// From 0 up to, not including, 1, in steps that `type` holds exactly. Each `draw` gives other numbers.
    term uniform(const std::vector<expr>& dims, element_type type, std::uint64_t draw = 0) const {
        const int bits = format_of(type).mantissa_bits + 1;
        const term place = positions(*node_, product(dims)).to(uint64_type) * word(2) + word(draw + 1);
        const term hash = mixed(key_ + place * word(golden_ratio));
        return (shifted(hash, 64 - bits).to(int64_type).to(compute_type(type)) * std::ldexp(1.0, -bits)).reshaped(dims);
    }

    /// By Box and Muller's method.
    term normal(const std::vector<expr>& dims, element_type type) const {
        const element_type wide = compute_type(type);
        return sqrt(-2 * log(1 - uniform(dims, wide))) * cos(uniform(dims, wide, 1) * (2 * std::numbers::pi));
    }

private:
    static constexpr std::uint64_t golden_ratio = 0x9e3779b97f4a7c15;

    term word(std::uint64_t bits) const {
        return {*node_, node_->constant(literal{argument::from_values(shape{uint64_type}, std::vector{bits})})};
    }
    term shifted(const term& x, int bits) const { return x / word(std::uint64_t{1} << bits); }

    term mixed(const term& x) const {
        const auto stirred = [&](const term& y, int bits) { return term::call("bitwise_xor", {y, shifted(y, bits)}); };
        return stirred(stirred(stirred(x, 30) * word(0xbf58476d1ce4e5b9), 27) * word(0x94d049bb133111eb), 31);
    }

    term key_of(const std::optional<double>& seed) const {
        if (seed)
            return word(std::bit_cast<std::uint64_t>(*seed));
        instruction_ref fresh = node_->add(op::entropy{});
        return term{*node_, fresh} +
               word(std::hash<std::string>{}(to_text(fresh->origin(), ' ', node_->get_module().size())));
    }

    node* node_;
    term key_;
};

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
        const random_source source{n};
        if (normal)
            return (source.normal(dims, type) * n.real_or("scale", 1) + n.real_or("mean", 0)).to(type);
        const double low = n.real_or("low", 0);
        return (source.uniform(dims, type) * (n.real_or("high", 1) - low) + low).to(type);
    };
}

term import_bernoulli(node& n) {
    const term chance = real_input(n, 0);
    return (random_source{n}.uniform(chance.dims(), chance.type()) < chance).to(type_or(n, n.input(0)->type()));
}

term import_multinomial(node& n) {
    const std::vector<expr> dims = n.input_of_rank(0, 2)->dims();
    const std::int64_t count = n.integer_or("sample_size", 1);
    if (count < 0 || dims[1] == 0)
        fail("'sample_size' must not be negative, and there must be a class");
    const term logits = real_input(n, 0).to(double_type);
    const term below = exp(logits - logits.then(op::reduce{op::reduce_kind::max, {1}})).then(op::scan{.axis = 1});
    // The draws lie above 0, so a class that has no chance is never the first to reach one.
    const term draws = (1 - random_source{n}.uniform({dims[0], count}, double_type)) * below.slice(1, -1, dims[1]);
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
    const term is_dropped = random_source{n, n.find<std::int64_t>("seed")}.uniform(x->dims(), wide.type()) < ratio;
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
