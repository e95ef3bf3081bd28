#include "targets/gpu/tile/loader.hpp"

#include "targets/gpu/arch/tma.hpp"
#include "targets/gpu/tile/tile.hpp"
#include "targets/kernel/vendor_ops.hpp"

#include <ingot/error.hpp>

#include <algorithm>
#include <bit>
#include <numeric>

namespace ingot::gpu {
namespace {

using codegen::index_values;
using kernel::value;
using kernel::values;

/// What 32-bit indices promise of a tensor.
constexpr std::int64_t most_elements = std::int64_t{1} << 30;

/// A load to LDS has no narrower pieces than a load to registers would, and its offsets have 31 bits.
bool suits_lds_loads(const chip& target, const tile_source& source, int pieces, int bytes, element_type index_type) {
    return (bytes == 4 || bytes == 16) && bytes <= target.lds_load_bytes && pieces % target.warp_size == 0 &&
           index_type == int32_type && most_elements * bytes_of(source.type()) <= kernel::buffer_resource_bytes;
}

/// A chip that cannot transpose as it reads would otherwise read elements of 16 bits one by one.
int stack_for(const chip& target, const tile_source& source, const cell& size, const loader_options& options) {
    constexpr int lanes = 8;
    const int all_threads = lanes * options.threads;
    if (!options.wants_k_major || target.matrix_loads || target.transposing_reads || source.k_major ||
        bytes_of(source.type()) != 2 || source.direct_lanes != lanes || size.row % 32 != 0 || size.column % 16 != 0 ||
        size.row * size.column % all_threads != 0)
        return 1;
    return std::gcd(size.row * size.column / all_threads, 4);
}

/// An offset as each lane's own part, which mostly stays the same from step to step, and the whole wave's.
std::pair<expr, expr> split_offset(const codegen::direct_read& read, const tile_step& step) {
    expr common = 0;
    for (const expr_term& term : read.offset.terms())
        if (const expr part = to_expr(term); std::ranges::all_of(part.symbols(), [&](const expr& symbol) {
                return !has_index(symbol) || step.number.depends_on(symbol);
            }))
            common = common + part;
    // Each must lie within the input, even for a lane that reads nothing.
    const bool is_inside = proved(read.valid) || common.range().high < most_elements / 4;
    if (is_inside && is_nonnegative(common) && is_nonnegative(read.offset - common))
        return {read.offset - common, common};
    return {read.offset, 0};
}

/// `shuffle_xor`, also of an int64.
value shuffled(const block& here, const value& x, int mask) {
    const auto word = [&](const value& part) { return here.hardware().shuffle_xor(cast(part, int32_type), mask); };
    if (x.type() == int32_type)
        return word(x);
    const value low = cast(bitcast(word(x), uint32_type), int64_type);
    return (cast(word(x >> 32), int64_type) << 32) | low;
}

/// Gives each of `count` neighbouring lanes the `x` of them all, in their order.
values all_gather(const block& here, const value& x, int count) {
    values all{x};
    for (int bit = count / 2; bit > 0; bit /= 2) {
        const value is_upper = here.indices().test(equal(here.lane() / bit % 2, 1));
        values twice;
        for (const value& own : all) {
            const value other = shuffled(here, own, bit);
            twice.insert(twice.end(), {select(is_upper, other, own), select(is_upper, own, other)});
        }
        all = twice;
    }
    return all;
}

} // namespace

load_plan::load_plan(const chip& target, const tile_source& source, const cell& size, const loader_options& options) {
    const int length = source.k_major ? size.column : size.row;
    if (options.may_use_tma && target.tma && source.tma && bytes_of(source.type(), length) % 32 == 0) {
        means = load_means::tma;
        return;
    }
    const int elements = size.row * size.column;
    lanes = source.direct_lanes > 0 ? source.direct_lanes : source.computed_lanes;
    if (source.direct_lanes == 0 && source.k_major && (options.has_long_pieces || source.codes)) {
        // This many codes of 4 bits are one load, and mostly have one scale.
        constexpr unsigned most = 32;
        lanes = std::max(lanes, lanes_dividing(source.depth, static_cast<int>(std::bit_floor(std::clamp<unsigned>(
                                                                 elements / options.threads, 1, most)))));
    }
    lanes = std::gcd(lanes, length);
    pieces = (elements / lanes + options.threads - 1) / options.threads;
    const int bytes = bytes_of(source.type(), lanes);
    if (source.direct_lanes > 0 && target.async_copy && bytes >= 4)
        means = load_means::async_copy;
    else if (source.direct_lanes > 0 && suits_lds_loads(target, source, elements / lanes, bytes, options.index_type))
        means = load_means::lds_load;
    const bool decodes = source.codes && lanes >= source.codes->least_depth();
    words = pieces * (means == load_means::registers && !decodes ? std::max(bytes / 4, 1) : 1);
    if (means == load_means::async_copy && source.gathered_input && bytes == widest_access) {
        // So many copy a line of the cache together.
        line_threads = std::gcd(length / lanes, 8);
        words = line_threads;
    }
    if (means == load_means::lds_load && !is_long() && pieces * options.threads * lanes == elements)
        counted_loads = pieces;
    if (can_wait_in_registers())
        stack = stack_for(target, source, size, options);
}

tile_loader::tile_loader(const block& here, const tile_source& source, const cell& size, const loader_options& options,
                         const std::optional<layout>& reader)
    : here_(&here), source_(&source), size_(size), options_(options), plan_([&] {
          options_.index_type = here.indices().type();
          return load_plan{*here.target, source, size, options_};
      }()) {
    const auto [lines, length] = is_k_major() ? size : size.transposed();
    if (options.is_unswizzled) {
        layout_ = shared_layout::unswizzled_panels(source.type(), lines, length);
    } else if (!reader || means() == load_means::tma) {
        layout_ = shared_layout::for_tma(source.type(), lines, length);
    } else {
        std::vector accesses{access_of(*here.target, *reader, source.type(), !is_k_major())};
        if (plan_.stack > 1)
            accesses.push_back(
                shared_access::on(*here.target, stack_bases(), bytes_of(source.type(), plan_.stack), true));
        layout_ = shared_layout::for_accesses(source.type(), lines, length, accesses);
        // That takes registers, which the few conflicts of shorter stacks are not worth.
        layout_.swaps_lines = plan_.stack > 2 && here.target->wanted_warps > 0 && bytes_of(source.type(), length) <= 64;
        if (!here.target->matrix_loads)
            layout_ = layout_.refined(accesses,
                                      plan_.stack > 1 ? std::max(accesses[0].bytes, accesses[1].bytes) : widest_access);
    }
    if (means() == load_means::tma)
        descriptor_ =
            source.tma->add_descriptor(*here.body, layout_.panel, lines / options.multicast / options.matrices);
}

shared_tile tile_loader::tile_at(const kernel::buffer& memory) const {
    const shared_tile lines{memory.as(layout_.type), layout_};
    return is_k_major() ? lines : lines.transposed();
}

/// Where the threads' stacks begin within 32 rows by 16 of K. Four threads read 64 neighbouring bytes, and those that
/// follow write 32.
std::vector<cell> tile_loader::stack_bases() const {
    std::vector<cell> bases{{plan_.lanes, 0}, {2 * plan_.lanes, 0}};
    for (int k = plan_.stack; k < 16; k *= 2)
        bases.push_back({0, k});
    return bases;
}

bool tile_loader::suits_buffer_loads(const codegen::direct_read& read) const {
    const int bytes = bytes_of(layout_.type);
    // The inputs come first.
    const std::int64_t elements = here_->body->source().buffer_sizes().at(read.input).range().high;
    return here_->target->buffer_loads && bytes * plan_.lanes >= 4 && options_.index_type == int32_type &&
           std::min(elements, most_elements) * bytes <= kernel::buffer_resource_bytes;
}

tile_loader::piece tile_loader::piece_of(const expr& turn) const {
    const int lanes = plan_.lanes;
    if (plan_.stack > 1) {
        const std::vector<cell> bases = stack_bases();
        const expr number = turn / plan_.stack * options_.threads + thread_;
        const expr patch = number / (1 << bases.size());
        const int patches = size_.row / 32;
        const coordinates at = coordinates_of(bases, number % (1 << bases.size())) +
                               coordinates{patch % patches * 32, patch / patches * 16 + turn % plan_.stack};
        const expr vector = here_->clamp((first_row_ + at.row) / lanes, source_->rows / lanes);
        return {at, vector * lanes + index_values::lane(lanes), 1};
    }
    const expr number = turn * options_.threads + thread_;
    const int in_line = layout_.length / lanes;
    // A warp's loads to LDS land one after another, so there it is the sources that are swizzled.
    const auto [line, along] = means() == load_means::lds_load
                                   ? layout_.piece_at(here_->indices(), number * lanes, lanes)
                                   : coordinates{number / in_line, number % in_line * lanes};
    const expr exists = less(number, layout_.elements() / lanes);
    const expr offset = (turn * options_.threads + first_of_wave_) * lanes;
    if (source_->k_major)
        return {{line, along}, here_->clamp(first_row_ + line, source_->rows), exists, offset};
    const expr vector = here_->clamp((first_row_ + along) / lanes, source_->rows / lanes);
    return {{along, line}, vector * lanes + index_values::lane(lanes), exists, offset};
}

void tile_loader::aim(const tensor_index& batch, const expr& first_row, const expr& thread) {
    batch_ = means() == load_means::tma ? source_->tma->find_matrix(*here_->body, batch) : batch;
    first_row_ = first_row;
    thread_ = thread;
    if (index_values& indices = here_->indices(); means() == load_means::lds_load)
        first_of_wave_ = indices.bind(here_->hardware().uniform(indices.word(thread)), options_.threads);
    pieces_.clear();
    for (int turn = 0; turn < plan_.pieces && !is_long() && plan_.line_threads == 0; ++turn)
        pieces_.push_back(piece_of(turn));
}

codegen::position tile_loader::position_of(const piece& each, const tile_step& step, bool with_lanes) const {
    const int lanes = source_->k_major ? plan_.lanes : 1;
    expr k = step.number * size_.column + each.in_tile.column;
    const expr is_padding = source_->pads_rows ? less_equal(source_->rows, first_row_ + each.in_tile.row) : 0;
    const expr valid =
        both(both(each.exists, negate(is_padding)), both(step.exists(each.in_tile.column), less(k, source_->depth)));
    // Views of a matrix that is one tile deep simplify only for a k that is within it.
    if (step.number == 0 && source_->depth.is_constant() && source_->depth != 0)
        k = here_->clamp(k / lanes, source_->depth / lanes) * lanes;
    return {source_->index(batch_, each.row, k + index_values::lane(with_lanes ? lanes : 1)), valid};
}

/// `direct_lanes` has shown that a piece is aligned and whole, so its first lane speaks for it.
codegen::direct_read tile_loader::read_of(const piece& each, const tile_step& step) const {
    piece first = each;
    if (!source_->k_major)
        first.row = each.row - index_values::lane(plan_.lanes);
    const auto read = here_->body->find_direct_read(source_->ins, position_of(first, step, false));
    if (!read)
        fail("a piece of ", source_->ins->describe(), " is not one of an input");
    return *read;
}

void tile_loader::prefetch_descriptor() const {
    if (means() == load_means::tma)
        here_->target->tma->prefetch(descriptor_);
}

void tile_loader::start_tma(const tile_step& step, const shared_tile& to, const kernel::buffer& mbarrier) const {
    index_values& indices = here_->indices();
    const expr k = step.number * size_.column;
    const int lines = layout_.lines / options_.matrices;
    const expr own_line = here_->number % options_.multicast * (lines / options_.multicast);
    tensor_index batch = batch_;
    for (int matrix = 0; matrix < options_.matrices; ++matrix) {
        if (matrix > 0)
            batch.back() = batch.back() + 1;
        for (int along = 0; along < layout_.length; along += layout_.panel)
            here_->target->tma->load(
                to.data().at(indices.evaluate(layout_.plain_offset(matrix * lines + own_line, along))), descriptor_,
                source_->tma->corner(indices, batch, (source_->k_major ? first_row_ : k) + own_line,
                                     (source_->k_major ? k : first_row_) + along),
                mbarrier, options_.multicast);
    }
}

void tile_loader::fill_holes(const tile_step& step, const shared_tile& to) const {
    const int lanes = widest_access / bytes_of(layout_.type);
    const int warp_size = here_->target->warp_size;
    const value zeros = here_->code().zero(layout_.type, lanes);
    here_->indices().loop(ceil_div(layout_.lines, warp_size), [&](const expr& turn) {
        const expr k = turn * warp_size + here_->lane();
        here_->when(less(k, layout_.lines), [&] {
            here_->when(negate(step.exists(k)), [&] {
                for (int row = 0; row < layout_.length; row += lanes)
                    to.store(*here_, {row, k}, zeros);
            });
        });
    });
}

void tile_loader::start_copy(const piece& each, const tile_step& step, const shared_tile& to) const {
    index_values& indices = here_->indices();
    const codegen::direct_read read = read_of(each, step);
    const kernel::buffer input = here_->body->input_buffer(read.input);
    const auto [own, common] =
        means() == load_means::lds_load ? split_offset(read, step) : std::pair{read.offset, expr{}};
    const value offset = indices.evaluate(own);
    const value valid = indices.mask(read.valid);
    const int bytes = bytes_of(layout_.type, plan_.lanes);
    here_->when(each.exists, [&] {
        if (means() == load_means::lds_load)
            here_->hardware().load_to_lds(to.data().at(indices.word(each.offset)), input, offset, indices.word(common),
                                          bytes, valid);
        else
            here_->hardware().copy_async(to.at(*here_, each.in_tile), input.at(offset), bytes, valid);
    });
}

std::pair<int, int> tile_loader::count_lines() const {
    const int at_once = options_.threads / plan_.line_threads;
    const int turns = rounded_up(size_.column, at_once) / at_once;
    return {turns, std::gcd(turns, plan_.line_threads)};
}

expr tile_loader::line_of(const expr& turn) const {
    return turn * (options_.threads / plan_.line_threads) + thread_ / plan_.line_threads;
}

/// The offset of a line that does not exist is -1.
values tile_loader::find_lines(const tile_step& step) const {
    if (plan_.line_threads == 0)
        return {};
    const auto [turns, together] = count_lines();
    values offsets;
    for (int first = 0; first < turns; first += together) {
        const expr line = line_of(first + thread_ % together);
        const codegen::direct_read read =
            read_of({{0, line}, index_values::lane(plan_.lanes), less(line, size_.column)}, step);
        const value offset = here_->indices().evaluate(read.offset);
        offsets.push_back(select(here_->indices().test(read.valid), offset, -1));
    }
    return offsets;
}

void tile_loader::copy_line(const expr& line, const value& offset, const shared_tile& to) const {
    index_values& indices = here_->indices();
    const kernel::buffer input = here_->body->input_buffer(*source_->gathered_input);
    const expr own = thread_ % plan_.line_threads * plan_.lanes;
    const kernel::buffer start = input.at(max(offset, 0) + indices.evaluate(first_row_ + own));
    here_->when(less(line, size_.column), [&] {
        for (int along = 0; along < size_.row; along += plan_.line_threads * plan_.lanes)
            here_->hardware().copy_async(to.at(*here_, {own + along, line}), start.at(along), widest_access,
                                         (offset >= 0) & indices.test(less(first_row_ + own + along, source_->rows)));
    });
}

void tile_loader::start_copies(const tile_step& step, const shared_tile& to, const values& lines) const {
    for (const piece& each : pieces_)
        start_copy(each, step, to);
    int turn = 0;
    for (const value& own : lines)
        for (const value& offset : all_gather(*here_, own, count_lines().second))
            copy_line(line_of(turn++), offset, to);
}

values tile_loader::load_codes(const tile_step& step) const {
    values all;
    for (std::size_t i = 0; decodes() && i < pieces_.size(); ++i)
        std::ranges::copy(source_->codes->load(*here_->body, position_of(pieces_[i], step, false), plan_.lanes),
                          std::back_inserter(all));
    return all;
}

value tile_loader::compute_piece(const piece& each, const tile_step& step) const {
    index_values& indices = here_->indices();
    if (source_->direct_lanes > 0) {
        const codegen::direct_read read = read_of(each, step);
        if (suits_buffer_loads(read)) {
            const auto [own, common] = split_offset(read, step);
            const value offset = indices.word(own);
            const value valid = indices.mask(read.valid);
            return here_->hardware().load_from_buffer(here_->body->input_buffer(read.input), offset,
                                                      indices.word(common), plan_.lanes, valid);
        }
        const value offset = indices.evaluate(read.offset);
        return here_->body->input_buffer(read.input)
            .load(offset, plan_.lanes, {bytes_of(layout_.type, plan_.lanes), indices.mask(read.valid)});
    }
    const codegen::position at = position_of(each, step);
    const value x = splat(here_->body->compute_stored(source_->ins, at), plan_.lanes);
    return select(indices.test(at.valid), x, here_->code().zero(x.type()));
}

values tile_loader::compute(const tile_step& step, const values& codes) const {
    values all;
    for (std::size_t i = 0; i < pieces_.size(); ++i)
        all.push_back(decodes() ? source_->codes->in_order(source_->codes->decode(
                                      std::span{codes}.subspan(i * dequantizer::loaded_values), plan_.lanes))
                                : compute_piece(pieces_[i], step));
    return all;
}

void tile_loader::store(const values& pieces, const shared_tile& to) const {
    for (std::size_t i = 0; i < pieces.size(); i += plan_.stack) {
        if (plan_.stack == 1) {
            here_->when(pieces_[i].exists, [&] { to.store(*here_, pieces_[i].in_tile, pieces[i]); });
            continue;
        }
        for (int row = 0; row < plan_.lanes; ++row) {
            values pairs;
            for (int k = 0; k < plan_.stack; k += 2)
                pairs.push_back(kernel::shuffle(pieces[i + k], pieces[i + k + 1], {row, plan_.lanes + row}));
            to.store(*here_, pieces_[i].in_tile + cell{row, 0}, concat(pairs));
        }
    }
}

void tile_loader::load_in_loop(const tile_step& step, const shared_tile& to) const {
    here_->indices().loop(plan_.pieces, [&](const expr& turn) {
        const piece each = piece_of(turn);
        if (means() != load_means::registers)
            start_copy(each, step, to);
        else
            here_->when(each.exists, [&] { to.store(*here_, each.in_tile, compute_piece(each, step)); });
    });
}

} // namespace ingot::gpu
