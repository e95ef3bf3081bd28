#include "fuzzer.hpp"

#include <ingot/builder.hpp>
#include <ingot/generate.hpp>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

namespace ingot::fuzzer {
namespace {

using dims = std::vector<expr>;
using integers = std::vector<std::int64_t>;

/// Grows a program by random moves. A move that an op refuses, or that needs a check on sizes, is left unused.
class generator {
public:
    generator(module& m, std::uint64_t seed) : module_(m), b_(m), random_(seed) {}

    void generate() {
        most_elements_ = one_in(10) ? 300000 : 30000;
        is_symbolic_ = one_in(3);
        const element_type type = pick({float_type, float_type, float_type, half_type, half_type, bf16_type,
                                        double_type, int32_type, int8_type, int64_type});
        dims sizes(between(1, 4));
        do {
            std::ranges::generate(sizes, [&] { return any_size(); });
        } while (product(sizes).range().high > most_elements_);
        // Each symbol has to be a whole dimension of an input, so only this one brings them in.
        values_.push_back(parameter({type, sizes}));
        is_symbolic_ = false;

        for (std::int64_t moves = between(3, one_in(3) ? 40 : 16); moves > 0; --moves)
            try_move();
        std::vector<instruction_ref> outputs{values_.back()};
        for (instruction_ref each : values_) {
            if (each->outputs().empty() ? one_in(2) : one_in(20))
                outputs.push_back(each);
        }
        finish(outputs);
    }

    /// One product, window or attention in 16 bits, and its epilogue. Its sizes suit the fastest kernels, or leave
    /// most of a tile empty, which sizes from `generate` seldom do together.
    void generate_layer() {
        most_elements_ = 100000;
        is_layer_ = true;
        for (instruction_ref result = nullptr; result == nullptr;) {
            is_symbolic_ = one_in(4);
            const move chosen = pick<move>({&generator::matmul, &generator::window, &generator::attention});
            dims sizes(between(3, 4));
            do {
                std::ranges::generate(sizes, [&] { return any_size(); });
                sizes[0] = pick({1, 1, 2, 3});
                sizes[1] = pick({1, 2, 3, 4, 8, 16});
            } while (product(sizes).range().high > most_elements_ / 4);
            is_symbolic_ = false;
            values_ = {layer_input({pick({half_type, bf16_type}), sizes})};
            try_move(chosen, values_.back());
            result = values_.size() > 1 ? values_.back() : nullptr;
        }
        for (std::int64_t steps = between(0, 3); steps > 0; --steps)
            try_move(pick<move>({&generator::binary, &generator::binary, &generator::unary, &generator::transpose}),
                     values_.back());
        finish({values_.back()});
    }

private:
    using move = instruction_ref (generator::*)(instruction_ref);

    /// The first input stays, even if it is unused, where another has a size that only follows from its symbols.
    void finish(std::vector<instruction_ref> outputs) {
        const auto has_derived_size = [](instruction_ref input) {
            return std::ranges::any_of(input->dims(),
                                       [](const expr& it) { return !it.is_constant() && !it.is_symbol(); });
        };
        if (std::ranges::any_of(module_.get_parameters(), has_derived_size))
            outputs.push_back(values_.front());
        module_.add_return(outputs);
    }

    std::int64_t between(std::int64_t low, std::int64_t high) {
        return low + static_cast<std::int64_t>(random_() % static_cast<std::uint64_t>(high - low + 1));
    }
    bool one_in(std::int64_t n) { return between(1, n) == 1; }
    template <class T>
    T pick(const std::vector<T>& choices) {
        return choices[between(0, std::ssize(choices) - 1)];
    }
    template <class T>
    T pick(std::initializer_list<T> choices) {
        return pick(std::vector<T>(choices));
    }

    expr any_size() {
        if (is_symbolic_ && one_in(2))
            return one_in(2) ? expr::symbol("n", {0, 12}) : expr::symbol("m", {1, 40});
        if (is_layer_)
            return pick({1, 1, 1, 2, 7, 8, 8, 16, 17, 24, 64, 64, 65, 136});
        if (one_in(25))
            return pick({0, 96, 256, 257, 1000, 4100});
        return pick({1, 1, 2, 2, 3, 4, 4, 5, 6, 8, 8, 12, 16, 17, 32, 33, 64, 130});
    }

    std::int64_t any_axis(instruction_ref x) {
        if (x->dims().empty())
            fail("a scalar has no axes");
        return between(0, std::ssize(x->dims()) - 1);
    }

    instruction_ref parameter(const shape& s) {
        return module_.add_parameter(to_text('x', module_.get_parameters().size()), s);
    }

    /// Half of them lie with their second axis last.
    instruction_ref layer_input(const shape& s) {
        integers order = identity_permutation(s.ndim());
        if (one_in(2))
            std::rotate(order.begin() + 1, order.begin() + 2, order.end());
        return b_.transpose(parameter({s.type(), permute(s.dims(), order)}), inverse_permutation(order));
    }

    /// Generated values, one value, or a count; the last two at times with one element that breaks the pattern.
    instruction_ref constant(const shape& s) {
        if (s.elements() == 0 || !one_in(3))
            return b_.constant(generate_literal(s, random_()));
        std::vector<double> values(s.elements(), pick({0.0, -0.0, 1.0, 2.0}));
        if (is_integer(s.type()) && one_in(2))
            std::iota(values.begin(), values.end(), 0);
        if (one_in(3))
            values[between(0, std::ssize(values) - 1)] = 5;
        return b_.constant({s, values});
    }

    /// An earlier value of that shape, a new input, or a literal.
    instruction_ref operand(const shape& s) {
        std::vector<instruction_ref> alike;
        std::ranges::copy_if(values_, std::back_inserter(alike),
                             [&](instruction_ref x) { return x->dims() == s.dims(); });
        if (!alike.empty() && !one_in(3))
            return b_.convert(pick(alike), s.type());
        if (product(s.dims()).range().high > most_elements_)
            fail("too large");
        return s.dynamic() || one_in(2) ? parameter(s) : constant(s);
    }

    /// Something that broadcasts to `x`: often a constant that a rewrite looks for.
    instruction_ref partner(instruction_ref x) {
        if (one_in(4))
            return b_.scalar(x->type(), pick({0.0, 1.0, -1.0, 2.0, 0.5, 3.0, 0.1}));
        dims sizes = x->dims();
        if (one_in(2)) {
            std::ranges::replace_if(sizes, [&](const expr&) { return one_in(2); }, 1);
            sizes.erase(sizes.begin(), sizes.begin() + between(0, std::ssize(sizes)));
        }
        return operand({x->type(), sizes});
    }

    /// At least a half, which keeps away from the poles where no tolerance is right.
    instruction_ref positive(instruction_ref x) {
        return b_.elementwise("add", {b_.add(make_op("abs"), x), b_.scalar(x->type(), 0.5)});
    }

    void try_move() {
        // Each move with how often it is made.
        static const std::vector<std::pair<move, int>> moves{
            {&generator::unary, 2},     {&generator::binary, 3},    {&generator::idiom, 2},
            {&generator::select, 1},    {&generator::cast, 1},      {&generator::reshape, 3},
            {&generator::transpose, 3}, {&generator::slice, 2},     {&generator::expand, 1},
            {&generator::pad, 1},       {&generator::concat, 1},    {&generator::gather, 1},
            {&generator::reduce, 2},    {&generator::normalize, 1}, {&generator::matmul, 3},
            {&generator::window, 2},    {&generator::positions, 1}, {&generator::epilogue, 1},
            {&generator::branches, 1},  {&generator::attention, 2}};
        std::vector<move> choices;
        for (const auto& [each, count] : moves)
            choices.insert(choices.end(), count, each);
        const move chosen = pick(choices);
        try_move(chosen, one_in(3) ? pick(values_) : values_.back());
    }

    void try_move(move chosen, instruction_ref x) {
        try {
            instruction_ref made = (this->*chosen)(x);
            if (made->checks().empty() && made->dims().size() <= 6 &&
                product(made->dims()).range().high <= most_elements_)
                values_.push_back(made);
        } catch (const error&) {
            return;
        }
    }

    instruction_ref unary(instruction_ref x) {
        if (!is_float(x->type()) || one_in(3))
            return b_.add(make_op(pick({"neg", "abs", "relu", "sign"})), x);
        if (one_in(4))
            return b_.add(make_op(pick({"sqrt", "rsqrt", "log", "recip"})), positive(x));
        if (one_in(8))
            return b_.add(make_op("exp"), b_.elementwise("min", {x, b_.scalar(x->type(), 3)}));
        return b_.add(make_op(pick({"tanh", "erf", "sigmoid", "gelu", "sin", "leaky_relu", "floor"})), x);
    }

    instruction_ref binary(instruction_ref x) {
        instruction_ref other = partner(x);
        if (one_in(7))
            return b_.elementwise("div", {x, is_float(x->type()) && !other->is_literal() ? positive(other) : other});
        const char* name = pick({"add", "add", "sub", "mul", "mul", "min", "max"});
        return b_.elementwise(name, one_in(2) ? std::vector{x, other} : std::vector{other, x});
    }

    /// What algebraic rewrites look for, and near misses of it.
    instruction_ref idiom(instruction_ref x) {
        const auto number = [&](std::initializer_list<double> choices) { return b_.scalar(x->type(), pick(choices)); };
        switch (between(0, 4)) {
        case 0:
            return b_.elementwise("pow", {one_in(2) ? b_.add(make_op("tanh"), x) : positive(x), number({1, 2, 3, 4})});
        case 1:
            values_.push_back(b_.add(make_op("sqrt"), positive(x)));
            return b_.elementwise("div", {number({1, 1, 2}), values_.back()});
        case 2:
            return b_.add(make_op("neg"), b_.add(make_op(pick({"neg", "abs"})), x));
        case 3:
            return b_.elementwise("where", {operand({bool_type, one_in(2) ? x->dims() : dims{}}), partner(x), x});
        default:
            return b_.elementwise(pick({"div", "add", "sub", "mul"}), {x, number({1, -0.0, 4, -0.25, 3})});
        }
    }

    instruction_ref select(instruction_ref x) {
        instruction_ref condition = b_.elementwise(pick({"less", "greater"}), {x, partner(x)});
        if (one_in(4)) {
            instruction_ref other = partner(condition);
            condition = b_.elementwise(pick({"logical_and", "logical_or", "logical_xor"}), {condition, other});
        }
        if (one_in(4))
            return b_.convert(b_.add(make_op("not"), condition), x->type());
        return b_.elementwise("where", {condition, partner(x), x});
    }

    instruction_ref cast(instruction_ref x) {
        const element_type type = pick({float_type, float_type, float_type, half_type, half_type, bf16_type,
                                        double_type, int32_type, uint8_type, fp8e4m3fn_type});
        instruction_ref converted = b_.add(make_op("convert", {{"target_type", type}}), x);
        return type == fp8e4m3fn_type || one_in(4) ? b_.convert(converted, x->type()) : converted;
    }

    instruction_ref reshape(instruction_ref x) {
        dims sizes = x->dims();
        for (std::int64_t steps = between(1, 3); steps > 0; --steps) {
            const auto at = sizes.begin() + between(0, std::ssize(sizes));
            const std::int64_t factor = pick({2, 2, 3, 4});
            if (sizes.end() - at >= 2 && one_in(2)) {
                at[1] = at[0] * at[1];
                sizes.erase(at);
            } else if (at != sizes.end() && *at % factor == 0) {
                *at = *at / factor;
                sizes.insert(at + between(0, 1), factor);
            } else if (one_in(3)) {
                sizes.insert(at, 1);
            }
        }
        return b_.add(make_op("reshape", {{"dims", sizes}, {"allowzero", true}}), x);
    }

    instruction_ref transpose(instruction_ref x) {
        integers order = identity_permutation(x->dims().size());
        for (std::int64_t i = 1; i < std::ssize(order); ++i)
            std::swap(order[i], order[between(0, i)]);
        return b_.add(make_op("transpose", {{"permutation", order}}), x);
    }

    instruction_ref slice(instruction_ref x) {
        const std::int64_t axis = any_axis(x);
        const expr size = x->dims()[axis];
        const std::int64_t step = pick({1, 1, 1, 2, 3, -1, -2});
        const expr start = step > 0 ? pick<expr>({0, 0, 1, size / 2, -3}) : pick<expr>({-1, size / 2});
        const expr end = step > 0 ? pick<expr>({size, size, -1, size / 2 + 1}) : pick<expr>({-99999, -99999, 0});
        return b_.add(make_op("slice", {{"axes", axis}, {"starts", start}, {"ends", end}, {"steps", step}}), x);
    }

    instruction_ref expand(instruction_ref x) {
        dims sizes = x->dims();
        for (expr& size : sizes)
            size = size == 1 ? any_size() : size;
        if (sizes == x->dims())
            sizes.insert(sizes.begin(), between(1, 4));
        return b_.broadcast(x, sizes);
    }

    instruction_ref pad(instruction_ref x) {
        integers amounts(2 * x->dims().size());
        std::ranges::generate(amounts, [&] { return pick({0, 0, 0, 0, 0, 1, 1, 2, 4, -1}); });
        return b_.add(make_op("pad", {{"pads", amounts}, {"value", pick({0.0, 0.0, 1.0, -2.0})}}), x);
    }

    instruction_ref concat(instruction_ref x) {
        const std::int64_t axis = any_axis(x);
        std::vector<instruction_ref> parts{x};
        do {
            dims sizes = x->dims();
            sizes[axis] = one_in(2) ? any_size() : sizes[axis];
            instruction_ref part = operand({x->type(), sizes});
            parts.insert(parts.begin() + between(0, std::ssize(parts)), part);
        } while (one_in(3));
        return b_.add(make_op("concat", {{"axis", axis}}), parts);
    }

    instruction_ref gather(instruction_ref x) {
        const std::int64_t axis = any_axis(x);
        if (x->dims()[axis].range().low < 1)
            fail("there may be nothing to gather");
        const bool by_element = one_in(3);
        dims sizes = by_element ? x->dims() : dims(between(0, 2), 3);
        if (!sizes.empty())
            sizes[by_element ? axis : 0] = any_size();
        return b_.add(make_op(by_element ? "gather_elements" : "gather", {{"axis", axis}}), x,
                      parameter({pick({int32_type, int64_type}), sizes}));
    }

    instruction_ref reduce(instruction_ref x) {
        if (one_in(10))
            return b_.add(make_op(pick({"argmax", "argmin"}), {{"axis", any_axis(x)}}), x);
        integers axes{any_axis(x)};
        if (const std::int64_t second = any_axis(x); second != axes[0] && one_in(3))
            axes.push_back(second);
        const char* name = pick({"reduce_sum", "reduce_sum", "reduce_mean", "reduce_max", "reduce_min"});
        instruction_ref reduced = b_.add(make_op(name, {{"axes", axes}}), x);
        return one_in(2) ? reduced : b_.elementwise(pick({"sub", "mul"}), {x, reduced});
    }

    instruction_ref normalize(instruction_ref x) {
        return b_.add(make_op(pick({"softmax", "logsoftmax", "layer_norm", "rms_norm"}), {{"axis", any_axis(x)}}), x);
    }

    instruction_ref core(instruction_ref x) {
        return (this->*pick<move>({&generator::reduce, &generator::normalize, &generator::matmul}))(x);
    }

    /// Views and functions that the kernel of a reduction or a product may take in after it.
    instruction_ref epilogue(instruction_ref x) {
        instruction_ref result = core(x);
        for (std::int64_t steps = between(1, 4); steps > 0 && result->checks().empty(); --steps)
            result = (this->*pick<move>({&generator::pad, &generator::pad, &generator::slice, &generator::reshape,
                                         &generator::transpose, &generator::binary}))(result);
        return result;
    }

    /// A concat that the kernels of its parts may write in place. Later moves can take up the parts too.
    instruction_ref branches(instruction_ref x) {
        std::vector<instruction_ref> parts;
        for (std::int64_t count = between(2, 3); count > 0; --count)
            parts.push_back(values_.emplace_back(one_in(4) ? unary(x) : normalize(operand(x->get_shape()))));
        return b_.add(make_op("concat", {{"axis", any_axis(x)}}), parts);
    }

    instruction_ref matmul(instruction_ref x) {
        if (x->dims().size() < 2)
            fail("not a matrix");
        const bool on_left = !one_in(4);
        dims sizes = x->dims();
        const auto matrix = sizes.end() - 2;
        matrix[on_left ? 0 : 1] = matrix[on_left ? 1 : 0];
        matrix[on_left ? 1 : 0] = any_size();
        instruction_ref other =
            b_.broadcast(operand({x->type(), one_in(2) ? sizes : dims(matrix, sizes.end())}), sizes);
        instruction_ref result = b_.add(make_op("dot"), on_left ? x : other, on_left ? other : x);
        // Products that share an operand are candidates for merging.
        if (!on_left || !one_in(4))
            return result;
        instruction_ref weights = b_.constant(generate_literal({x->type(), dims(matrix, sizes.end())}, random_()));
        return b_.elementwise("mul", {result, b_.add(make_op("dot"), x, b_.broadcast(weights, sizes))});
    }

    /// Hides keys by their positions or by data, in the ways in which models spell that.
    instruction_ref mask(instruction_ref scores) {
        const dims& sizes = scores->dims();
        const expr& queries = sizes[sizes.size() - 2];
        instruction_ref key = b_.add(make_op("iota", {{"length", sizes.back()}}));
        instruction_ref query = b_.reshape(b_.add(make_op("iota", {{"length", queries}})), {queries, 1});
        instruction_ref shift = b_.scalar(int64_type, pick({0, 0, 1, -2, 20}));
        std::vector<instruction_ref> sides{key, one_in(4) ? operand({int64_type, {queries, 1}}) : query};
        sides = one_in(3) ? std::vector{b_.elementwise("sub", {sides[1], key}), shift}
                          : std::vector{key, b_.elementwise("add", {sides[1], shift})};
        instruction_ref hidden = b_.elementwise(pick({"less", "greater", "greater", "equal"}), sides);
        if (one_in(3))
            hidden = b_.elementwise(pick({"logical_or", "logical_and"}), {hidden, partner(hidden)});
        instruction_ref low = b_.scalar(scores->type(), pick({-HUGE_VAL, -HUGE_VAL, -65504.0, -3.0}));
        instruction_ref kept = one_in(2) ? scores : b_.scalar(scores->type(), 0);
        instruction_ref chosen =
            b_.elementwise("where", one_in(2) ? std::vector{hidden, low, kept} : std::vector{hidden, kept, low});
        return kept == scores ? chosen : b_.elementwise("add", {scores, chosen});
    }

    /// Attention with `x` as its queries, and near misses of it. Later moves can take up the scores and weights too.
    instruction_ref attention(instruction_ref x) {
        if (x->dims().size() < 2 || !is_float(x->type()))
            fail("not a matrix of floats");
        const expr keys = one_in(6) ? pick({300, 520}) : any_size();
        const auto shared = [&](const expr& rows, const expr& columns) {
            dims sizes(x->dims().begin(), x->dims().end() - 2);
            dims own = sizes;
            std::ranges::replace_if(own, [&](const expr&) { return one_in(3); }, 1);
            for (dims* each : {&sizes, &own})
                each->insert(each->end(), {rows, columns});
            return b_.broadcast(operand({x->type(), own}), sizes);
        };
        instruction_ref scores = b_.add(make_op("dot"), b_.add(make_op("tanh"), x), shared(x->dims().back(), keys));
        if (product(scores->dims()).range().high > most_elements_)
            fail("too large");
        for (std::int64_t steps = between(0, 2); steps > 0; --steps)
            scores = (this->*pick<move>({&generator::binary, &generator::unary, &generator::select}))(scores);
        if (one_in(8))
            values_.push_back(scores);
        for (std::int64_t steps = between(0, 2); steps > 0; --steps)
            scores = mask(scores);
        instruction_ref weights = b_.add(make_op("softmax", {{"axis", one_in(10) ? -2 : -1}}), scores);
        instruction_ref zero = b_.scalar(weights->type(), 0);
        weights = b_.elementwise("where", {b_.add(make_op("isnan"), weights), zero, weights});
        // An infinite factor gives NaN or an infinity, as it comes before or after the sum.
        if (one_in(5))
            weights = b_.elementwise("mul", {weights, b_.add(make_op("tanh"), partner(weights))});
        return b_.add(make_op("dot"), weights, shared(keys, any_size()));
    }

    instruction_ref window(instruction_ref x) {
        if (x->dims().size() < 3)
            fail("not an image");
        integers lengths;
        integers padding;
        integers stride;
        while (lengths.size() + 2 < x->dims().size()) {
            lengths.push_back(between(1, is_layer_ && one_in(3) ? 7 : 3));
            padding.push_back(between(0, lengths.back() / 2));
            stride.push_back(between(1, 2));
        }
        const attributes slide{{"padding", padding}, {"stride", stride}};
        if (one_in(3)) {
            const operation pool = make_op("pooling", {{"lengths", lengths},
                                                       {"mode", pick({"max", "average"})},
                                                       {"ceil_mode", one_in(3)},
                                                       {"start_inside", true},
                                                       {"count_include_pad", one_in(2)}});
            return b_.add(pool.with_attributes(slide), x);
        }
        const std::int64_t channels = x->dims()[1].constant();
        const std::int64_t groups =
            channels > 0 && one_in(3) ? std::gcd(channels, pick<std::int64_t>({channels, 2, 4})) : 1;
        lengths.insert(lengths.begin(), {groups * pick({1, 1, 3, 8, 16}), channels / groups});
        return b_.add(make_op("convolution", slide)
                          .with_attributes({{"group", groups}, {"dilation", integers(stride.size(), pick({1, 1, 2}))}}),
                      x, operand({x->type(), lengths}));
    }

    instruction_ref positions(instruction_ref x) {
        const std::int64_t axis = any_axis(x);
        dims sizes(x->dims().size(), 1);
        sizes[axis] = x->dims()[axis];
        instruction_ref count = b_.reshape(b_.add(make_op("iota", {{"length", sizes[axis]}})), sizes);
        if (one_in(2))
            return b_.elementwise("add", {x, b_.convert(count, x->type())});
        instruction_ref early = b_.elementwise("less", {count, b_.scalar(int64_type, 3)});
        return b_.elementwise("where", {early, x, partner(x)});
    }

    module& module_;
    builder b_;
    std::mt19937_64 random_;
    std::int64_t most_elements_ = 0;
    bool is_symbolic_ = false;
    bool is_layer_ = false;
    std::vector<instruction_ref> values_;
};

} // namespace

program random_program(std::uint64_t seed) {
    program p;
    generator random(*p.get_main_module(), seed);
    if (seed % 5 == 4)
        random.generate_layer();
    else
        random.generate();
    remove_unused(*p.get_main_module());
    return p;
}

} // namespace ingot::fuzzer
