// Attention with its scores on the stack, a chunk of keys at a time, and a running maximum and total for each row.
//
// With many rows the lanes lie across them, so the softmax needs no sum over lanes, and both products multiply vectors
// of rows by single elements of the keys and values, as those lie in memory. With few rows, as in decoding, each is
// taken alone, and the lanes lie along the keys' and values' elements. A ragged batch makes that choice for each
// sequence.
#include "targets/codegen/attention.hpp"

#include "targets/cpu/generators.hpp"
#include "targets/cpu/operands.hpp"
#include "targets/cpu/sweep.hpp"
#include <ingot/kernel_math.hpp>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <unordered_set>

namespace ingot::cpu {
namespace {

using kernel::buffer;
using kernel::value;
using kernel::values;
using input = op::attention::input;

int rounded_up(int x, int multiple) { return (x + multiple - 1) / multiple * multiple; }

value larger(const value& a, const value& b) { return max(a, b); }
value sum(const value& a, const value& b) { return a + b; }

value over_lanes(value x, value (*combine)(const value&, const value&)) {
    while (x.lanes() > 1)
        x = combine(slice(x, 0, x.lanes() / 2), slice(x, x.lanes() / 2, x.lanes() / 2));
    return x;
}

/// A row that has seen no key yet must give the weights 0, and not the NaN of -inf + inf.
value level_of(const value& maximum) { return select(maximum == -HUGE_VAL, 0, maximum); }

/// What both ways of walking share.
class attention_walk {
public:
    explicit attention_walk(codegen::emitter& e)
        : e(e), f(e.code()), problem(e.source()), lanes(native_lanes(e.code().target())) {}

    value evaluate(const expr& index) const { return e.indices().evaluate(index); }
    void repeat(const expr& count, const std::function<void(const expr&)>& body) const {
        e.indices().loop(count, body);
    }

    value bound(input which, const tensor_index& entry, const expr& row) const {
        return cast(e.compute(problem.input(which), {problem.row_index(entry, row, 0)}), int32_type);
    }

    /// Is given a chunk's first key, how many it has, and whether a list of blocks says that its plain scores serve.
    using chunk_body = std::function<values(const expr&, const expr&, const value&, const values&)>;

    /// Walks the keys from `begin` up to `end` in chunks, but for the blocks that a packed row's list leaves out.
    values for_chunks(const tensor_index& entry, const expr& row, const value& begin, const value& end, int most,
                      const values& carried, const chunk_body& body) const {
        const auto walk = [&](const value& from, const value& to, const value& is_plain, const values& start) {
            return f.loop(from, to, most, start, [&](const value& first, const values& now) {
                return body(e.indices().bind(first, problem.key_count),
                            e.indices().bind(min(to - first, most), most + 1), is_plain, now);
            });
        };
        if (!problem.has_block_list())
            return walk(begin, end, f.zero(bool_type), carried);
        constexpr std::int64_t size = op::attention::block_size;
        const expr blocks = problem.input(input::block_list)->dims().back();
        const value count = problem.listed(e, input::blocks_so_far, entry, row, max(blocks - 1, 0));
        return f.loop(0, count, 1, carried, [&](const value& i, const values& now) {
            const value found = problem.listed(e, input::block_list, entry, row, e.indices().bind(i, blocks));
            const value first = (found >> 1) * size;
            return walk(max(first, begin), min(first + size, end), (found & 1) == 1, now);
        });
    }

    /// Copies a row of queries, keys or values to the stack, with zeros up to a whole vector.
    void copy_row(instruction_ref source, int size, const std::function<tensor_index(const expr&)>& index,
                  const buffer& to) const {
        const vector_line line{size, lanes};
        loop_steps(e, line, line.all(), [&](const vector_step& step) {
            to.store(evaluate(step.number * lanes), vector_of(source, {index(step.element), step.valid}));
        });
    }

    value vector_of(instruction_ref source, const codegen::position& at) const {
        const value x = splat(e.compute(source, at), lanes);
        return proved(at.valid) ? x : select(e.indices().test(at.valid), x, 0);
    }

    /// `x` is a part of a key's value.
    value zero_if_unseen(const tensor_index& entry, const expr& key, const value& x) const {
        return problem.has_unseen_keys() ? select(problem.is_unseen(e, entry, key), 0, x) : x;
    }

    value score(input which, const codegen::position& at, const value& products) const {
        e.define(problem.products, at, products);
        return splat(e.compute(problem.input(which), at), lanes);
    }

    void write_row(const tensor_index& entry, const expr& row, const buffer& sums, const value& maximum,
                   const value& total) const {
        const auto at = [&](const expr& column, const expr& valid) {
            codegen::position result{problem.row_index(entry, row, column), valid};
            result.index.insert(result.index.begin(), 0);
            return result;
        };
        problem.define_results(e, at(0, 1), sums.load(0), maximum, total);
        e.store_rows(at(0, 1));
        const vector_line line{problem.width, lanes};
        loop_steps(e, line, line.all(), [&](const vector_step& step) {
            const codegen::position here = at(step.element, step.valid);
            problem.define_results(e, here, sums.load(evaluate(step.number * lanes), lanes), maximum, total);
            e.store_positions(here);
        });
    }

    /// Shares out `count` tasks for each matrix.
    expr share_tasks(const expr& count, const expr& cost,
                     const std::function<void(const tensor_index& entry, const expr& task)>& body) const {
        std::vector<expr> dims = problem.batch;
        dims.push_back(count);
        return share_out(e, dims, cost, [&](const tensor_index& entry, const index_range& run) {
            loop(e, run, count, [&](const expr& task) { body(entry, task); });
        });
    }

    codegen::emitter& e;
    kernel::function& f;
    codegen::attention problem;
    int lanes;
};

/// A task is a band of rows. Its matrices on the stack are transposed: a line has one element of each row.
class across_rows : attention_walk {
public:
    using attention_walk::attention_walk;

    expr generate() const {
        const expr cost = min(problem.rows, band_) * problem.key_count * ((problem.depth + problem.width) / lanes + 1);
        return share_tasks(ceil_div(problem.rows, band_), cost, [&](const tensor_index& entry, const expr& number) {
            const expr first_row = number * band_;
            attend({entry, first_row, hold(e, min(problem.rows - first_row, band_), band_ + 1)});
        });
    }

    /// Long heads get fewer rows and keys, so that all fits the stack.
    static int band_for(const codegen::attention& problem) {
        return std::max(problem.depth, problem.width) > 256 ? 64 : 128;
    }

    /// Takes a band of rows at most.
    void attend_to_band(const tensor_index& entry, const expr& first_row, const expr& rows) const {
        attend({entry, first_row, rows});
    }

private:
    /// The sums in registers are this many vectors of rows, by `tile_` keys or elements of the values.
    static constexpr int vectors = 2;

    struct task {
        tensor_index entry;
        expr first_row;
        expr rows;
    };

    int strip() const { return vectors * lanes; }
    expr strips(const task& work) const { return ceil_div(work.rows, strip()); }
    expr row_or_last(const task& work, const expr& row) const {
        return hold(e, work.first_row + min(row, work.rows - 1), problem.rows);
    }

    void transpose(const buffer& from, int from_pitch, const expr& rows, const expr& columns, const buffer& to,
                   int to_pitch) const {
        repeat(ceil_div(rows, lanes), [&](const expr& down) {
            repeat(ceil_div(columns, lanes), [&](const expr& across) {
                values square;
                for (int i = 0; i < lanes; ++i)
                    square.push_back(from.load(evaluate((down * lanes + i) * from_pitch + across * lanes), lanes));
                square = transposed_square(square);
                for (int i = 0; i < lanes; ++i)
                    to.store(evaluate((across * lanes + i) * to_pitch + down * lanes), square[i]);
            });
        });
    }

    /// Gives the keys that any row sees, those at which all have their plain scores, and those that all see.
    values begin_rows(const task& work) const {
        const value none = f.zero(int32_type);
        const value all = cast(evaluate(problem.key_count), int32_type);
        const expr rows = strips(work) * strip();
        const values ends =
            e.indices().loop(rows, {all, none, none, all, none, all}, [&](const expr& i, const values& now) {
                const expr row = row_or_last(work, i);
                copy_row(
                    problem.queries(), problem.depth,
                    [&](const expr& d) { return problem.row_index(work.entry, row, d); },
                    by_rows_.at(evaluate(i * pitch_)));
                const value begin = bound(input::begin, work.entry, row);
                const value end = bound(input::end, work.entry, row);
                begins_.store(evaluate(i), begin);
                ends_.store(evaluate(i), end);
                maxima_.store(evaluate(i), f.real(float_type, -HUGE_VAL));
                totals_.store(evaluate(i), f.zero(float_type));
                return values{min(now[0], begin),
                              max(now[1], end),
                              max(now[2], max(begin, bound(input::plain_begin, work.entry, row))),
                              min(now[3], min(end, bound(input::plain_end, work.entry, row))),
                              max(now[4], begin),
                              min(now[5], end)};
            });
        transpose(by_rows_, pitch_, rows, problem.depth, queries_, band_);
        repeat(strips(work), [&](const expr& number) {
            repeat(pitch_, [&](const expr& line) {
                sums_.store(evaluate(line * band_ + number * strip()), f.zero(float_type, strip()));
            });
        });
        return ends;
    }

    /// For each of `tile_` single elements, the sum over `count` steps of its products with a strip's vectors.
    values multiply(const expr& count, const std::function<buffer(const expr& step)>& rows,
                    const std::function<value(const expr& step, int i)>& element) const {
        const values zeros(static_cast<std::size_t>(tile_) * vectors, f.zero(float_type, lanes));
        const auto add_step = [&](const expr& step, values& sums) {
            values line;
            for (int v = 0; v < vectors; ++v)
                line.push_back(rows(step).load(v * lanes, lanes));
            for (int i = 0; i < tile_; ++i) {
                const value factor = splat(element(step, i), lanes);
                for (int v = 0; v < vectors; ++v)
                    sums[i * vectors + v] = fma(factor, line[v], sums[i * vectors + v]);
            }
        };
        const std::int64_t unrolled = std::gcd(content(count), 2);
        return e.indices().loop(count / unrolled, zeros, [&](const expr& turn, values sums) {
            for (int i = 0; i < unrolled; ++i)
                add_step(turn * unrolled + i, sums);
            return sums;
        });
    }

    void find_products(const expr& first, const expr& keys) const {
        repeat(ceil_div(keys, tile_), [&](const expr& tile) {
            const values products = multiply(
                problem.depth, [&](const expr& d) { return queries_.at(evaluate(d * band_ + first)); },
                [&](const expr& d, int i) { return keys_.load(evaluate((tile * tile_ + i) * pitch_ + d)); });
            for (int i = 0; i < std::ssize(products); ++i)
                weights_.store(evaluate(tile * tile_ * strip() + i * lanes), products[i]);
        });
    }

    /// True if the scores read a tensor with an element for each of them, which lanes across rows would gather.
    bool reads_whole_rows(input which) const {
        const std::vector<expr>& dims = problem.products->dims();
        const auto has_rows = [&](instruction_ref x) {
            return x->dims().size() >= 2 && std::ranges::equal(std::span{x->dims()}.last(2), std::span{dims}.last(2));
        };
        std::unordered_set<instruction_ref> seen{problem.products};
        for (std::vector<instruction_ref> pending{problem.input(which)}; !pending.empty();) {
            instruction_ref next = pending.back();
            pending.pop_back();
            if (!has_rows(next) || !seen.insert(next).second)
                continue;
            if (next->is_parameter())
                return true;
            pending.insert(pending.end(), next->inputs().begin(), next->inputs().end());
        }
        return false;
    }

    /// Turns the products of a vector of rows into scores, by squares that are transposed there and back.
    void score_by_squares(const task& work, input which, const expr& first_row, const buffer& products,
                          const expr& first_key, const expr& keys) const {
        const vector_line line{keys, lanes};
        loop_steps(e, line, line.all(), [&](const vector_step& step) {
            const buffer corner = products.at(evaluate(step.number * lanes * strip()));
            values square;
            for (int i = 0; i < lanes; ++i)
                square.push_back(corner.load(i * strip(), lanes));
            square = transposed_square(square);
            for (int i = 0; i < lanes; ++i) {
                const expr row = row_or_last(work, first_row + i);
                square[i] =
                    score(which, {problem.row_index(work.entry, row, first_key + step.element), step.valid}, square[i]);
            }
            square = transposed_square(square);
            for (int i = 0; i < lanes; ++i)
                corner.store(i * strip(), square[i]);
        });
    }

    /// Turns one vector's products into weights, and leaves the factor by which its earlier sums shrink.
    void find_weights(const task& work, const expr& first, const expr& vector, const expr& first_key, const expr& keys,
                      const value& is_plain) const {
        const value own = evaluate(first + vector * lanes);
        const expr row = row_or_last(work, first + vector * lanes + codegen::index_values::lane(lanes));
        const auto place = [&](const expr& key) { return evaluate(key * strip() + vector * lanes); };
        const value before = maxima_.load(own, lanes);
        const auto find_scores = [&](input which) {
            const value begin = begins_.load(own, lanes);
            const value end = ends_.load(own, lanes);
            const bool is_scored = reads_whole_rows(which);
            if (is_scored)
                score_by_squares(work, which, first + vector * lanes, weights_.at(place(0)), first_key, keys);
            return e.indices().loop(keys, {before}, [&](const expr& i, const values& top) {
                const expr key = hold(e, first_key + i, problem.key_count);
                value x = weights_.load(place(i), lanes);
                if (!is_scored)
                    x = score(which, {problem.row_index(work.entry, row, key)}, x);
                if (const value word = cast(evaluate(key), int32_type); which == input::scores)
                    x = select((word >= begin) & (word < end), x, -HUGE_VAL);
                weights_.store(place(i), x);
                // A NaN that this misses comes back in the total.
                return values{select(x > top[0], x, top[0])};
            });
        };
        const value top = f.branch(
            is_plain, [&] { return find_scores(input::plain_scores); }, [&] { return find_scores(input::scores); })[0];
        const value level = level_of(top);
        const value added = e.indices().loop(keys, {f.zero(float_type, lanes)}, [&](const expr& i, const values& now) {
            const value weight = exp(weights_.load(place(i), lanes) - level);
            weights_.store(place(i), weight);
            return values{now[0] + weight};
        })[0];
        const value correction = exp(before - level);
        corrections_.store(evaluate(vector * lanes), correction);
        const value total = fma(totals_.load(own, lanes), correction, added);
        totals_.store(own, total);
        maxima_.store(own, select(total >= 0, top, total));
    }

    void add_values(const expr& first, const expr& keys) const {
        repeat(ceil_div(problem.width, tile_), [&](const expr& tile) {
            const values added = multiply(
                keys, [&](const expr& key) { return weights_.at(evaluate(key * strip())); },
                [&](const expr& key, int i) { return values_.load(evaluate(key * pitch_ + tile * tile_ + i)); });
            for (int i = 0; i < std::ssize(added); ++i) {
                const value place = evaluate((tile * tile_ + i / vectors) * band_ + first + i % vectors * lanes);
                sums_.store(place,
                            fma(sums_.load(place, lanes), corrections_.load(i % vectors * lanes, lanes), added[i]));
            }
        });
    }

    /// Whatever a tile reads past the end is zero, since a subnormal number there would slow it down.
    void copy_chunk(const task& work, const expr& first_key, const expr& keys) const {
        repeat(ceil_div(keys, tile_) * tile_, [&](const expr& i) {
            const expr key = hold(e, first_key + min(i, keys - 1), problem.key_count);
            const buffer line = values_.at(evaluate(i * pitch_));
            line.store(pitch_ - lanes, f.zero(float_type, lanes));
            line.store(std::min(rounded_up(problem.width, lanes), pitch_ - lanes), f.zero(float_type, lanes));
            copy_row(
                problem.keys(), problem.depth, [&](const expr& d) { return problem.key_index(work.entry, key, d); },
                keys_.at(evaluate(i * pitch_)));
            copy_row(
                problem.values(), problem.width, [&](const expr& d) { return problem.value_index(work.entry, key, d); },
                line);
            if (problem.has_unseen_keys())
                f.when(problem.is_unseen(e, work.entry, key), [&] { line.store(0, f.zero(float_type, pitch_)); });
        });
    }

    void attend(const task& work) const {
        const values ends = begin_rows(work);
        const auto take = [&](const expr& first_key, const expr& keys, const value& is_plain_block, const values&) {
            copy_chunk(work, first_key, keys);
            const auto lies_in = [&](const value& begin, const value& end) {
                return (e.indices().word(first_key) >= begin) & (e.indices().word(first_key + keys) <= end);
            };
            const value is_plain = lies_in(ends[2], ends[3]) | (is_plain_block & lies_in(ends[4], ends[5]));
            repeat(strips(work), [&](const expr& number) {
                const expr first = number * strip();
                find_products(first, keys);
                repeat(vectors, [&](const expr& v) { find_weights(work, first, v, first_key, keys, is_plain); });
                add_values(first, keys);
            });
            return values{};
        };
        for_chunks(work.entry, work.first_row, ends[0], ends[1], chunk_, {}, take);
        transpose(sums_, band_, problem.width, work.rows, by_rows_, pitch_);
        repeat(work.rows, [&](const expr& i) {
            write_row(work.entry, row_or_last(work, i), by_rows_.at(evaluate(i * pitch_)), maxima_.load(evaluate(i)),
                      totals_.load(evaluate(i)));
        });
    }

    int band_ = band_for(problem);
    int chunk_ = band_ * 3 / 4;
    int tile_ = f.target().vector_registers >= 32 ? 12 : 6;
    int pitch_ = rounded_up(std::max(problem.depth, rounded_up(problem.width, tile_)), lanes);
    buffer by_rows_ = f.local(float_type, std::int64_t{band_} * pitch_);
    buffer queries_ = f.local(float_type, std::int64_t{pitch_} * band_);
    buffer sums_ = f.local(float_type, std::int64_t{pitch_} * band_);
    buffer keys_ = f.local(float_type, std::int64_t{chunk_} * pitch_);
    buffer values_ = f.local(float_type, std::int64_t{chunk_} * pitch_);
    buffer weights_ = f.local(float_type, std::int64_t{chunk_} * strip());
    buffer corrections_ = f.local(float_type, strip());
    buffer maxima_ = f.local(float_type, band_);
    buffer totals_ = f.local(float_type, band_);
    buffer begins_ = f.local(int32_type, band_);
    buffer ends_ = f.local(int32_type, band_);
};

class row_by_row : attention_walk {
public:
    using attention_walk::attention_walk;

    expr generate() const {
        const expr cost = problem.key_count * ((problem.depth + problem.width) / lanes + 4);
        return share_tasks(problem.rows, cost, [&](const tensor_index& entry, const expr& row) { attend(entry, row); });
    }

    void attend_to_rows(const tensor_index& entry, const expr& first_row, const expr& rows) const {
        repeat(rows, [&](const expr& i) { attend(entry, hold(e, first_row + i, problem.rows)); });
    }

private:
    static constexpr int chunk = 256;

    int vectors_in(int size) const { return rounded_up(size, lanes) / lanes; }
    value piece(instruction_ref source, int size, int number,
                const std::function<tensor_index(const expr&)>& index) const {
        const expr element = number * lanes + codegen::index_values::lane(lanes);
        return vector_of(source, {index(element), less(element, size)});
    }

    /// Leaves the scores of a chunk, with -inf up to a whole vector, and gives the largest.
    value find_scores(const tensor_index& entry, const expr& row, const expr& first_key, const expr& keys) const {
        repeat(keys, [&](const expr& i) {
            const expr key = hold(e, first_key + i, problem.key_count);
            value partial = f.zero(float_type, lanes);
            for (int v = 0; v < vectors_in(problem.depth); ++v)
                partial = fma(query_.load(v * lanes, lanes),
                              piece(problem.keys(), problem.depth, v,
                                    [&](const expr& d) { return problem.key_index(entry, key, d); }),
                              partial);
            weights_.store(evaluate(i), over_lanes(partial, sum));
        });
        const values lowest{splat(f.real(float_type, -HUGE_VAL), lanes)};
        const values top = e.indices().loop(ceil_div(keys, lanes), lowest, [&](const expr& v, const values& now) {
            const expr i = v * lanes + codegen::index_values::lane(lanes);
            const codegen::position at{problem.row_index(entry, row, first_key + i), less(i, keys)};
            const value x = select(e.indices().test(at.valid),
                                   score(input::scores, at, weights_.load(evaluate(v * lanes), lanes)), -HUGE_VAL);
            weights_.store(evaluate(v * lanes), x);
            return values{max(now[0], x)};
        });
        return over_lanes(top[0], larger);
    }

    void add_values(const tensor_index& entry, const expr& first_key, const expr& keys, const value& correction) const {
        const int together = f.target().vector_registers / 2;
        for (int first = 0; first < vectors_in(problem.width); first += together) {
            const values zeros(std::min(together, vectors_in(problem.width) - first), f.zero(float_type, lanes));
            const values added = e.indices().loop(keys, zeros, [&](const expr& i, values sums) {
                const expr key = hold(e, first_key + i, problem.key_count);
                const auto index = [&](const expr& d) { return problem.value_index(entry, key, d); };
                const value weight = weights_.load(evaluate(i));
                for (int v = 0; v < std::ssize(sums); ++v)
                    sums[v] = fma(weight,
                                  zero_if_unseen(entry, key, piece(problem.values(), problem.width, first + v, index)),
                                  sums[v]);
                return sums;
            });
            for (int v = 0; v < std::ssize(added); ++v)
                sums_.store((first + v) * lanes, fma(sums_.load((first + v) * lanes, lanes), correction, added[v]));
        }
    }

    void attend(const tensor_index& entry, const expr& row) const {
        copy_row(
            problem.queries(), problem.depth, [&](const expr& d) { return problem.row_index(entry, row, d); }, query_);
        repeat(vectors_in(problem.width),
               [&](const expr& v) { sums_.store(evaluate(v * lanes), f.zero(float_type, lanes)); });
        const value begin = bound(input::begin, entry, row);
        const values start{f.real(float_type, -HUGE_VAL), f.zero(float_type)};
        const values state = for_chunks(
            entry, row, begin, bound(input::end, entry, row), chunk, start,
            [&](const expr& first_key, const expr& keys, const value&, const values& now) {
                const value top = max(now[0], find_scores(entry, row, first_key, keys));
                const values added = e.indices().loop(
                    ceil_div(keys, lanes), {f.zero(float_type, lanes)}, [&](const expr& v, const values& total) {
                        const value weight = exp(weights_.load(evaluate(v * lanes), lanes) - level_of(top));
                        weights_.store(evaluate(v * lanes), weight);
                        return values{total[0] + weight};
                    });
                const value correction = exp(now[0] - level_of(top));
                add_values(entry, first_key, keys, correction);
                return values{top, fma(now[1], correction, over_lanes(added[0], sum))};
            });
        write_row(entry, row, sums_, state[0], state[1]);
    }

    buffer query_ = f.local(float_type, rounded_up(problem.depth, lanes));
    buffer sums_ = f.local(float_type, rounded_up(problem.width, lanes));
    buffer weights_ = f.local(float_type, chunk);
};

int few_rows(int lanes) { return lanes * 3 / 4; }

/// Rows whose ranges of keys come from data. A sequence starts at each row that shares no key with the one before, and
/// the task of that row takes it, a band at most. So no row is multiplied with another sequence's keys.
class by_sequences : attention_walk {
public:
    using attention_walk::attention_walk;

    expr generate() const {
        const expr cost = problem.key_count * ((problem.depth + problem.width) / lanes + 1);
        return share_tasks(problem.rows, cost, [&](const tensor_index& entry, const expr& row) {
            const value first = evaluate(row);
            f.when(starts_sequence(entry, first), [&] {
                const value end = f.loop_while(
                    {first + 1}, [&](const values& now) { return !starts_sequence(entry, now[0]); },
                    [](const values& now) { return values{now[0] + 1}; })[0];
                const expr rows = e.indices().bind(end - first, across_rows::band_for(problem) + 1);
                const value has_few = end - first <= few_rows(lanes);
                f.when(has_few, [&] { row_by_row{e}.attend_to_rows(entry, row, rows); });
                f.when(!has_few, [&] { across_rows{e}.attend_to_band(entry, row, rows); });
            });
        });
    }

private:
    /// Also true for the row behind the last.
    value starts_sequence(const tensor_index& entry, const value& row) const {
        const value count = evaluate(problem.rows);
        const expr own = e.indices().bind(min(row, count - 1), problem.rows);
        const expr before = e.indices().bind(max(row - 1, 0), problem.rows);
        return (row % across_rows::band_for(problem) == 0) | (row == count) |
               (bound(input::begin, entry, own) >= bound(input::end, entry, before)) |
               (bound(input::end, entry, own) <= bound(input::begin, entry, before));
    }
};

} // namespace

std::vector<codegen::kernel_plan> plan_attention(const codegen::fused_kernel& source, const kernel::machine& machine) {
    const codegen::attention problem{source};
    const expr has_few_rows = less_equal(problem.rows, few_rows(native_lanes(machine)));
    if (!proved(has_few_rows) && !problem.is_uniform(input::begin) && !source.is_constant(problem.input(input::begin)))
        return {{1, [](codegen::emitter& e) { return by_sequences{e}.generate(); }}};
    std::vector<codegen::kernel_plan> plans;
    if (!refuted(has_few_rows))
        plans.push_back({has_few_rows, [](codegen::emitter& e) { return row_by_row{e}.generate(); }});
    if (!proved(has_few_rows))
        plans.push_back({1, [](codegen::emitter& e) { return across_rows{e}.generate(); }});
    return plans;
}

} // namespace ingot::cpu
