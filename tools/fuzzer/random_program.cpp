#include "fuzzer.hpp"

#include <ingot/builder.hpp>
#include <ingot/generate.hpp>

#include <algorithm>
#include <random>

namespace ingot::fuzzer {
namespace {

using dims = std::vector<expr>;
using integers = std::vector<std::int64_t>;

constexpr std::int64_t most_elements = 30000;

/// Grows a program by random moves. A move that an op refuses, or that needs a check on sizes, is left unused.
class generator {
public:
    generator(module& m, std::uint64_t seed) : module_(m), b_(m), random_(seed) {}

    void generate() {
        is_symbolic_ = one_in(4);
        const element_type type = pick({float_type, float_type, float_type, half_type, half_type, bf16_type,
                                        double_type, int32_type, int8_type, int64_type});
        dims sizes(between(1, 4));
        do {
            std::ranges::generate(sizes, [&] { return any_size(); });
        } while (product(sizes).range().high > most_elements);
        // Each symbol has to be a whole dimension of an input, so only this one brings them in.
        values_.push_back(parameter({type, sizes}));
        is_symbolic_ = false;

        for (std::int64_t moves = between(3, 16); moves > 0; --moves)
            try_move();
        std::vector<instruction_ref> outputs{values_.back()};
        while (one_in(3))
            outputs.push_back(pick(values_));
        module_.add_return(outputs);
    }

private:
    using move = instruction_ref (generator::*)(instruction_ref);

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
        return one_in(60) ? 0 : pick({1, 1, 2, 2, 3, 4, 4, 5, 6, 8, 8, 12, 16, 17, 32, 33, 64, 130});
    }

    std::int64_t any_axis(instruction_ref x) {
        if (x->dims().empty())
            fail("a scalar has no axes");
        return between(0, std::ssize(x->dims()) - 1);
    }

    instruction_ref parameter(const shape& s) {
        return module_.add_parameter(to_text('x', module_.get_parameters().size()), s);
    }

    /// An earlier value of that shape, a new input, or a literal.
    instruction_ref operand(const shape& s) {
        std::vector<instruction_ref> alike;
        std::ranges::copy_if(values_, std::back_inserter(alike),
                             [&](instruction_ref x) { return x->dims() == s.dims(); });
        if (!alike.empty() && !one_in(3))
            return b_.convert(pick(alike), s.type());
        if (product(s.dims()).range().high > most_elements)
            fail("too large");
        return s.dynamic() || one_in(2) ? parameter(s) : b_.constant(generate_literal(s, random_()));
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
        const move chosen =
            pick({&generator::unary,   &generator::unary,     &generator::binary,    &generator::binary,
                  &generator::binary,  &generator::select,    &generator::cast,      &generator::reshape,
                  &generator::reshape, &generator::transpose, &generator::transpose, &generator::slice,
                  &generator::expand,  &generator::pad,       &generator::concat,    &generator::gather,
                  &generator::reduce,  &generator::reduce,    &generator::normalize, &generator::matmul,
                  &generator::matmul,  &generator::window,    &generator::positions});
        try {
            instruction_ref made = (this->*chosen)(one_in(3) ? pick(values_) : values_.back());
            if (made->checks().empty() && made->dims().size() <= 6 &&
                product(made->dims()).range().high <= most_elements)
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

    instruction_ref select(instruction_ref x) {
        instruction_ref condition = b_.elementwise(pick({"less", "greater"}), {x, partner(x)});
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

    instruction_ref window(instruction_ref x) {
        if (x->dims().size() < 3)
            fail("not an image");
        integers lengths;
        integers padding;
        integers stride;
        while (lengths.size() + 2 < x->dims().size()) {
            lengths.push_back(between(1, 3));
            padding.push_back(between(0, lengths.back() / 2));
            stride.push_back(between(1, 2));
        }
        const attributes slide{{"padding", padding}, {"stride", stride}};
        if (one_in(3)) {
            const operation pool = make_op("pooling", {{"lengths", lengths}, {"mode", pick({"max", "average"})}});
            return b_.add(pool.with_attributes(slide), x);
        }
        const std::int64_t channels = x->dims()[1].constant();
        const std::int64_t groups = channels > 0 && one_in(3) ? channels : 1;
        lengths.insert(lengths.begin(), {groups > 1 ? groups : pick({1, 3, 8, 16}), channels / groups});
        return b_.add(make_op("convolution", slide).with_attributes({{"group", groups}}), x,
                      operand({x->type(), lengths}));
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
    bool is_symbolic_ = false;
    std::vector<instruction_ref> values_;
};

} // namespace

program random_program(std::uint64_t seed) {
    program p;
    generator(*p.get_main_module(), seed).generate();
    remove_unused(*p.get_main_module());
    return p;
}

} // namespace ingot::fuzzer
