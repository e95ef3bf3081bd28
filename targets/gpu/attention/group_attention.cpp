// Attention by warp groups. A block stays, and takes tile after tile of rows. One warp of its first group fills rings
// of keys and of values by bulk copies; each other group takes 64 rows.
//
// The exponentials take about half as long as the products, so the two overlap in two ways. A group starts the next
// scores together with the last weights' product, and works on those scores while that product runs. And the groups
// take turns at starting their products, so that one's softmax falls into another's products.
#include "targets/gpu/attention/group_attention.hpp"

#include "targets/gpu/attention/query_rows.hpp"
#include "targets/gpu/attention/row_copy.hpp"
#include "targets/gpu/boxed_matrix.hpp"
#include "targets/gpu/card.hpp"
#include "targets/gpu/warp_groups.hpp"
#include "targets/kernel/math.hpp"

#include <algorithm>

namespace ingot::gpu {
namespace {

using kernel::buffer;
using kernel::value;
using kernel::values;

constexpr int warp_size = 32;
constexpr int group_warps = group_threads / warp_size;
constexpr int warp_rows = group_rows / group_warps;
/// Of one product, in 16-bit elements.
constexpr int step_depth = group_depth_bytes / 2;

struct group_tile {
    /// The groups that take rows.
    int consumers = 2;
    int keys = 128;
    /// A power of two.
    int stages = 2;
    /// With two, a tile's queries arrive during the tile before.
    int query_buffers = 2;
    /// Rounded up to whole panels.
    int depth = 0;
    int width = 0;

    int rows() const { return consumers * group_rows; }
    int shared_bytes() const { return 2 * (query_buffers * rows() * depth + stages * keys * (depth + width)); }
};

swizzled_layout layout_for(element_type type, int lines, int length) {
    return {type, lines, length % 64 == 0 ? 128 : 64};
}

std::optional<boxed_matrix> boxes_of(const fused::fused_kernel& source, const fused::attention& problem, bool of_keys) {
    return boxed_matrix::of_input(
        source, of_keys ? problem.keys() : problem.values(), problem.batch, problem.key_count,
        of_keys ? problem.depth : problem.width, [&](const tensor_index& entry, const expr& key, const expr& column) {
            return of_keys ? problem.key_index(entry, key, column) : problem.value_index(entry, key, column);
        });
}

/// A ring of tiles of keys, or of values. A *count* is the int32 number of tiles that have passed through it.
class tile_ring {
public:
    tile_ring(const block& here, const fused::attention& problem, const group_tile& tile, bool of_keys)
        : here_(&here), groups_(here.target->groups.get()), stages_(tile.stages), of_keys_(of_keys),
          length_(of_keys ? tile.depth : tile.width), layout_(layout_for(problem.type, tile.keys, length_)),
          boxes_(boxes_of(here.body->source(), problem, of_keys).value()),
          map_(boxes_.add_map(*here.body, layout_.line_elements(), tile.keys)),
          tiles_(here.code().shared(problem.type, std::int64_t{stages_} * tile.keys * length_, swizzle_alignment)) {}

    /// Keeps the small mbarriers from coming between the aligned tiles.
    void add_mbarriers() {
        full_ = here_->code().shared(int64_type, std::int64_t{2} * stages_);
        empty_ = full_.at(stages_);
    }

    void initialize(int readers) const {
        groups_->prefetch_map(map_);
        for (int stage = 0; stage < stages_; ++stage) {
            here_->hardware().init_mbarrier(full_.at(stage), 1);
            here_->hardware().init_mbarrier(empty_.at(stage), readers);
        }
    }

    void fill(const value& count, const tensor_index& entry, const expr& first_key) const {
        here_->hardware().wait_mbarrier(empty_.at(stage(count)), parity(count) ^ 1);
        here_->hardware().expect_bytes(full_.at(stage(count)), 2 * layout_.lines * length_);
        for (int first = 0; first < length_; first += layout_.line_elements())
            groups_->load_box(tile(count).at(first * layout_.lines), map_,
                              boxes_.corner(here_->indices(), entry, first_key, first), full_.at(stage(count)), 1);
    }

    group_operand await(const value& count) const {
        here_->hardware().wait_mbarrier(full_.at(stage(count)), parity(count));
        return {tile(count), layout_, of_keys_};
    }

    void release(const value& count) const {
        here_->when(equal(here_->thread % warp_size, 0), [&] { groups_->arrive(empty_.at(stage(count))); });
    }

private:
    value stage(const value& count) const { return count & (stages_ - 1); }
    value parity(const value& count) const { return cast((count & stages_) != 0, int32_type); }
    buffer tile(const value& count) const { return tiles_.at(stage(count) * (layout_.lines * length_)); }

    const block* here_;
    const group_primitives* groups_;
    int stages_;
    bool of_keys_;
    int length_;
    swizzled_layout layout_;
    boxed_matrix boxes_;
    buffer map_;
    buffer tiles_;
    buffer full_;
    buffer empty_;
};

/// The sums of a group's product are those of `mma.sync`, one small matrix after another.
lane_tile tile_of_sums(const block& here, int columns) {
    const matrix_instruction& unit = here.target->matrix_instructions.front();
    return {here, unit.c, {unit.m, unit.n}, 1, columns / unit.n};
}

values rows_of(const lane_tile& tile, const values& sums) {
    values fragments;
    for (auto first = sums.begin(); first != sums.end(); first += 4)
        fragments.push_back(kernel::concat({first, first + 4}));
    return tile.to_rows(fragments);
}

/// What a group carries from one stage of keys to the next.
struct running_sums {
    values softmax;
    /// The last stage's weights, two to an int32, whose product with the values has yet to begin.
    values weights;
    values sums;

    values flat() const {
        values all = softmax;
        all.insert(all.end(), weights.begin(), weights.end());
        all.insert(all.end(), sums.begin(), sums.end());
        return all;
    }
    running_sums with(const values& all) const {
        const auto first_weight = all.begin() + std::ssize(softmax);
        const auto first_sum = first_weight + std::ssize(weights);
        return {{all.begin(), first_weight}, {first_weight, first_sum}, {first_sum, all.end()}};
    }
};

class group_attention_generator {
public:
    group_attention_generator(const chip& target, fused::emitter& body, const group_tile& tile)
        : problem_(body.source()), tile_(tile), groups_(*target.groups), f_(body.code()), indices_(body.indices()),
          tiles_(count_blocks(problem_, tile.rows())), blocks_(persistent_grid(target, tiles_, std::identity{})),
          here_(target, body, (1 + tile.consumers) * group_threads, blocks_),
          queries_(
              f_.shared(problem_.type, std::int64_t{tile.query_buffers} * tile.rows() * tile.depth, swizzle_alignment)),
          keys_(here_, problem_, tile, true), values_(here_, problem_, tile, false),
          score_tile_(tile_of_sums(here_, tile.keys)), sum_tile_(tile_of_sums(here_, tile.width)) {
        keys_.add_mbarriers();
        values_.add_mbarriers();
    }

    expr run() {
        here_.when(equal(here_.thread, 0), [&] {
            keys_.initialize(tile_.consumers * group_warps);
            values_.initialize(tile_.consumers * group_warps);
            here_.hardware().publish_mbarriers(f_);
            groups_.fence_for_engines(f_);
        });
        const value warp = groups_.uniform(here_.hardware().thread_index(f_) / warp_size);
        here_.barrier();
        const bool is_crowded = tile_.consumers == 3;
        f_.branch(
            warp < group_warps,
            [&] {
                if (takes_turns())
                    groups_.release_registers(f_, is_crowded ? 32 : 40);
                f_.when(warp == 0, [&] { produce(); });
                return values{};
            },
            [&] {
                if (takes_turns())
                    groups_.claim_registers(f_, is_crowded ? 160 : 232);
                warp_ = indices_.bind(warp - group_warps, tile_.consumers * group_warps);
                consume();
                return values{};
            });
        return blocks_;
    }

private:
    bool takes_turns() const { return tile_.consumers > 1; }
    value word(const expr& e) const { return cast(indices_.evaluate(e), int32_type); }
    expr group() const { return warp_ / group_warps; }

    /// Every other round goes backwards, which evens out tiles that grow shorter.
    expr tile_number(const expr& round) const {
        return round * blocks_ + select(equal(round % 2, 0), here_.number, blocks_ - 1 - here_.number);
    }
    expr rounds() const {
        return tiles_ == blocks_ ? 1 : tiles_ / blocks_ + less(tile_number(tiles_ / blocks_), tiles_);
    }
    attention_work work_of(const expr& round) const {
        return find_work(here_, problem_, tile_.rows(), indices_.bind(indices_.evaluate(tile_number(round)), tiles_));
    }

    /// Each warp finds them by itself, and all find the same.
    key_steps steps_of(const attention_work& work) const {
        const auto hull = [&] {
            if (problem_.is_uniform(op::attention::begin) && problem_.is_uniform(op::attention::end)) {
                const key_span own = visible_keys(here_, problem_, work.entry, work.first_row);
                return key_span{problem_.has_begin() ? groups_.uniform(own.begin) : word(0), groups_.uniform(own.end)};
            }
            const values none{word(problem_.key_count), word(0)};
            values ends = indices_.loop(tile_.rows() / warp_size, none, [&](const expr& turn, const values& now) {
                const key_span own = visible_keys(here_, problem_, work.entry,
                                                  work.first_row + turn * warp_size + here_.thread % warp_size);
                return values{min(now[0], own.begin), max(now[1], own.end)};
            });
            const bool has_begin = problem_.has_begin();
            for (int mask = 1; mask < warp_size; mask *= 2)
                ends = {has_begin ? min(ends[0], here_.hardware().shuffle_xor(ends[0], mask)) : word(0),
                        max(ends[1], here_.hardware().shuffle_xor(ends[1], mask))};
            return key_span{has_begin ? groups_.uniform(ends[0]) : ends[0], groups_.uniform(ends[1])};
        };
        return {here_, problem_, tile_.keys, work.part, hull};
    }

    void produce() const {
        indices_.loop(rounds(), {word(0)}, [&](const expr& round, const values& before) {
            const attention_work work = work_of(round);
            const key_steps steps = steps_of(work);
            here_.when(equal(here_.thread, 0), [&] {
                indices_.loop(steps.count(), [&](const expr& step) {
                    const expr first_key = steps.first_key(step);
                    keys_.fill(before[0] + word(step), work.entry, first_key);
                    values_.fill(before[0] + word(step), work.entry, first_key);
                });
            });
            return values{before[0] + word(steps.count())};
        });
    }

    group_operand queries_of(const expr& round) const {
        const expr number = round % tile_.query_buffers * tile_.consumers + group();
        return {queries_.at(word(number * group_rows * tile_.depth)),
                layout_for(problem_.type, group_rows, tile_.depth)};
    }

    void fetch_queries(const expr& round) const {
        here_.when(less(round, rounds()), [&] {
            const attention_work work = work_of(round);
            const group_operand to = queries_of(round);
            const auto locate = [&](const expr& row, const expr& column) {
                const expr packed = here_.clamp(work.first_row + group() * group_rows + row, problem_.rows);
                return fused::position{problem_.row_index(work.entry, packed, column)};
            };
            const auto place = [&](const expr& row, const expr& column) {
                return indices_.bind(to.layout.offset(word(row), word(column)), group_rows * tile_.depth);
            };
            row_copy{problem_.queries(), locate, place, group_rows, tile_.depth, problem_.depth}.start_in_loop(
                here_, to.start, here_.thread % group_threads, group_threads);
        });
        here_.hardware().commit_copies(f_);
    }

    // The barriers from 1 on are for the groups' turns, and those after them for each group's own meetings.
    void meet_in_group() const { groups_.meet_at(word(1 + tile_.consumers + group()), group_threads); }
    void await_turn() const {
        if (takes_turns())
            groups_.meet_at(word(1 + group()), 2 * group_threads);
    }
    void pass_turn() const {
        if (takes_turns())
            groups_.pass_at(word(1 + (group() + 1) % tile_.consumers), 2 * group_threads);
    }

    void await_queries(const expr& round) const {
        if (tile_.query_buffers == 1) {
            meet_in_group();
            fetch_queries(round);
        }
        here_.hardware().wait_copies(f_, 0);
        groups_.fence_for_engines(f_);
        meet_in_group();
        if (tile_.query_buffers == 2)
            fetch_queries(round + 1);
    }

    values start_scores(group_operand queries, group_operand keys) const {
        values scores = groups_.begin_products(f_, values(tile_.keys / 2, f_.zero(float_type)));
        for (int depth = 0; depth < problem_.depth; depth += step_depth) {
            queries.depth = keys.depth = depth;
            scores = groups_.multiply(queries, keys, scores, f_.integer(bool_type, depth > 0 ? 1 : 0));
        }
        groups_.commit_products(f_);
        return scores;
    }

    values start_sums(const running_sums& now, group_operand stage) const {
        const values fenced = groups_.begin_products(f_, running_sums{{}, now.weights, now.sums}.flat());
        values sums(fenced.begin() + std::ssize(now.weights), fenced.end());
        for (auto words = fenced.begin(); stage.depth < tile_.keys; stage.depth += step_depth, words += 4)
            sums = groups_.multiply(bitcast(kernel::concat({words, words + 4}), problem_.type), stage, sums,
                                    f_.integer(bool_type, 1));
        groups_.commit_products(f_);
        return sums;
    }

    values packed(const values& weights) const {
        values words;
        for (const value& fragment : score_tile_.to_fragments(weights))
            for (int first = 0; first < fragment.lanes(); first += 2)
                words.push_back(bitcast(kernel::convert(slice(fragment, first, 2), problem_.type), int32_type));
        return words;
    }

    /// There is at least one step. `count` tiles have passed through the rings before.
    running_sums attend(const query_rows& rows, const key_steps& steps, const group_operand& queries,
                        const value& count, running_sums state) const {
        const auto softmax = [&](const values& before, const values& products, const expr& step) {
            return rows.advance(before, rows.scores(rows_of(score_tile_, products), steps.first_key(step), tile_.keys));
        };
        const values first_products = groups_.wait_products(f_, 0, start_scores(queries, keys_.await(count)));
        keys_.release(count);
        const query_rows::step first = softmax(state.softmax, first_products, 0);
        state = {first.state, packed(first.weights), state.sums};

        state = state.with(indices_.loop(steps.count() - 1, state.flat(), [&](const expr& step, const values& carried) {
            const running_sums now = state.with(carried);
            const value earlier = count + word(step);
            const group_operand keys = keys_.await(earlier + 1);
            await_turn();
            values products = start_scores(queries, keys);
            values sums = start_sums(now, values_.await(earlier));
            pass_turn();
            products = groups_.wait_products(f_, 1, products);
            keys_.release(earlier + 1);
            const query_rows::step next = softmax(now.softmax, products, step + 1);
            sums = groups_.wait_products(f_, 0, sums);
            values_.release(earlier);
            for (std::size_t i = 0; i < sums.size(); ++i)
                sums[i] = sums[i] * next.corrections[i / 2 % 2];
            return running_sums{next.state, packed(next.weights), sums}.flat();
        }));
        const value last = count + word(steps.count() - 1);
        state.sums = groups_.wait_products(f_, 0, start_sums(state, values_.await(last)));
        values_.release(last);
        return {state.softmax, {}, state.sums};
    }

    void consume() const {
        here_.when(equal(group(), tile_.consumers - 1), [&] { pass_turn(); });
        if (tile_.query_buffers == 2)
            fetch_queries(0);
        indices_.loop(rounds(), {word(0)}, [&](const expr& round, const values& before) {
            const attention_work work = work_of(round);
            const key_steps steps = steps_of(work);
            const query_rows rows{here_, problem_, score_tile_, work.entry, work.first_row + warp_ * warp_rows};
            await_queries(round);
            const running_sums empty{rows.start(), {}, values(tile_.width / 2, f_.zero(float_type))};
            const auto all = [&] { return attend(rows, steps, queries_of(round), before[0], empty).flat(); };
            const expr has_steps = less(0, steps.count());
            write_outputs(work, rows,
                          empty.with(proved(has_steps) ? all() : f_.branch(indices_.test(has_steps), all, [&] {
                              return empty.flat();
                          })));
            return values{before[0] + word(steps.count())};
        });
        here_.hardware().wait_copies(f_, 0);
        here_.when(equal(group(), 0), [&] { await_turn(); });
    }

    void write_outputs(const attention_work& work, const query_rows& rows, const running_sums& result) const {
        const values sums = rows_of(sum_tile_, result.sums);
        const fused::fused_kernel& source = here_.body->source();
        for (std::size_t r = 0; r < sums.size(); ++r) {
            const expr row = work.first_row + warp_ * warp_rows + sum_tile_.first_row() + sum_tile_.rows()[r];
            tensor_index index = problem_.row_index(work.entry, here_.clamp(row, problem_.rows), 0);
            index.insert(index.begin(), work.part);
            const auto at = [&](const expr& column, int lanes) {
                index.back() = column + fused::index_values::lane(lanes);
                return fused::position{index, both(less(row, problem_.rows), less(column, problem_.width))};
            };
            const value maximum = rows.maximum(result.softmax, r);
            const value total = rows.total(result.softmax, r);
            std::vector<fused::position> pairs;
            for (int first = 0; first < sums[r].lanes() && sum_tile_.columns()[first] < problem_.width; first += 2) {
                pairs.push_back(at(sum_tile_.first_column() + sum_tile_.columns()[first], 2));
                problem_.define_results(*here_.body, pairs.back(), slice(sums[r], first, 2), maximum, total);
            }
            for (std::size_t output = 0; output < source.outputs().size(); ++output)
                if (!source.is_per_row(output))
                    store(output, pairs, at);
            here_.when(equal(sum_tile_.first_column(), 0), [&] { here_.body->store_rows(pairs.front()); });
        }
    }

    /// Neighbouring lanes trade pairs of 16-bit results, so that the stores fill whole sectors of memory.
    void store(std::size_t output, const std::vector<fused::position>& pairs,
               const std::function<fused::position(const expr&, int)>& at) const {
        instruction_ref result = here_.body->source().outputs()[output];
        std::size_t next = 0;
        const expr is_odd = here_.thread % 2;
        for (; size_of(result->type()) == 2 && next + 1 < pairs.size(); next += 2) {
            const auto bits = [&](std::size_t i) {
                return bitcast(splat(here_.body->compute_output(output, pairs[i]), 2), int32_type);
            };
            const value odd = indices_.test(is_odd);
            const value got = here_.hardware().shuffle_xor(select(odd, bits(next), bits(next + 1)), 1);
            const fused::position four = at(8 * (next + is_odd) + here_.thread / 2 % 2 * 4, 4);
            const value words = kernel::concat({select(odd, got, bits(next)), select(odd, bits(next + 1), got)});
            here_.body->define(result, four, bitcast(words, result->type()));
            here_.body->store(output, four);
        }
        for (; next < pairs.size(); ++next)
            here_.body->store(output, pairs[next]);
    }

    fused::attention problem_;
    group_tile tile_;
    const group_primitives& groups_;
    kernel::function& f_;
    fused::index_values& indices_;
    expr tiles_;
    expr blocks_;
    block here_;
    buffer queries_;
    tile_ring keys_;
    tile_ring values_;
    lane_tile score_tile_;
    lane_tile sum_tile_;
    /// Among the consumers' warps.
    expr warp_;
};

int rounded_up(std::int64_t x, int multiple) { return static_cast<int>((x + multiple - 1) / multiple * multiple); }

int count_consumers(const chip& target, const fused::attention& problem) {
    const expr matrices = product(problem.batch) * problem.parts;
    if (!problem.rows.is_constant() || !matrices.is_constant())
        return proved(less_equal(problem.rows, group_rows)) ? 1 : 2;
    const std::int64_t rows = problem.rows.constant();
    const auto tiles = [&](int consumers) {
        return matrices.constant() * rounded_up(rows, consumers * group_rows) / (consumers * group_rows);
    };
    if (rows <= group_rows || tiles(1) <= target.nominal_multiprocessors)
        return 1;
    // Small heads leave the softmax the longest part, and have the registers for a third group to hide it.
    const auto rounds = [&](int consumers) { return rounded_up(tiles(consumers), target.nominal_multiprocessors); };
    const bool is_light = std::max(problem.depth, problem.width) <= 64 && problem.scale;
    return is_light && 27 * rounds(3) <= 20 * rounds(2) ? 3 : 2;
}

group_tile choose_tile(const chip& target, const fused::attention& problem, int consumers) {
    group_tile tile{
        .consumers = consumers, .depth = rounded_up(problem.depth, 32), .width = rounded_up(problem.width, 32)};
    tile.keys = tile.width > 128 || tile.depth > 192 ? 64 : 128;
    // Equal stages waste the least of a short sequence.
    if (problem.key_count.is_constant() && problem.sees_all_keys())
        tile.keys =
            rounded_up(ceil_div(problem.key_count, ceil_div(problem.key_count, tile.keys)).constant(), step_depth);
    const int room = target.shared_bytes - swizzle_alignment;
    if (tile.shared_bytes() > room)
        tile.query_buffers = 1;
    group_tile deeper = tile;
    deeper.stages *= 2;
    return deeper.shared_bytes() <= room ? deeper : tile;
}

} // namespace

std::vector<fused::kernel_plan> plan_group_attention(const chip& target, const fused::fused_kernel& source) {
    const fused::attention problem{source};
    if (!target.groups || problem.type == float_type || problem.depth % 8 != 0 || problem.width % 8 != 0 ||
        !boxes_of(source, problem, true) || !boxes_of(source, problem, false))
        return {};
    // A tensor map cannot be empty, and its coordinates have 32 bits.
    expr guard = less(0, problem.key_count);
    for (const expr& size : source.buffer_sizes())
        guard = both(guard, less(size, std::int64_t{1} << 33));
    const auto plan_for = [&](const expr& sizes, int consumers) {
        return fused::kernel_plan{both(guard, sizes),
                                  [&target, tile = choose_tile(target, problem, consumers)](fused::emitter& body) {
                                      return group_attention_generator{target, body, tile}.run();
                                  }};
    };
    // A small call of symbolic sizes also wants as many blocks as it can have.
    const int consumers = count_consumers(target, problem);
    const expr is_small = at_most_per_multiprocessor(target, count_blocks(problem, group_rows), 1);
    if (consumers == 1 || refuted(is_small))
        return {plan_for(1, consumers)};
    return {plan_for(is_small, 1), plan_for(1, consumers)};
}

} // namespace ingot::gpu
