#include "targets/gpu/copier.hpp"

#include <ingot/error.hpp>

#include <bit>
#include <numeric>
#include <utility>

namespace ingot::gpu {

using kernel::buffer;
using kernel::memory_space;
using kernel::value;

namespace {

int bytes_of(const buffer& data, int lanes) { return lanes * static_cast<int>(size_of(data.type())); }

void check_spaces(const copy_end& global, const copy_end& shared) {
    if (global.data.space() != memory_space::global || shared.data.space() != memory_space::shared)
        fail("a copy loads from global to shared memory, or stores from shared to global memory");
}

/// How many of the first `length` elements are inside the buffer, as an int32.
value inside(const copy_end& end, int length) { return cast(max(min(end.size - end.offset, length), 0), int32_type); }

} // namespace

/// What a thread moves at once.
struct copier::piece {
    buffer to;
    buffer from;
    /// From both buffers, as an int32.
    value offset;
    int lanes;
    /// How many elements are to be written, and how many of those to be read, in the whole copy.
    value written;
    value read;

    int bytes() const { return bytes_of(to, lanes); }
    value is_whole() const { return offset + lanes <= read; }
    value load_whole() const { return from.load(offset, lanes, {bytes(), is_whole()}); }
    void store_whole(const value& x) const { to.store(offset, x, {bytes(), is_whole()}); }

    /// Does a piece that is not whole.
    void finish_edge() const {
        kernel::function& f = to.owner();
        f.when(!is_whole(), [&] {
            f.when((offset >= read) & (offset + lanes <= written),
                   [&] { to.store(offset, f.zero(to.type(), lanes), {bytes()}); });
            f.when((offset < read) | (offset + lanes > written), [&] {
                std::vector<std::int64_t> steps(static_cast<std::size_t>(lanes));
                std::iota(steps.begin(), steps.end(), 0);
                const value each = offset + f.integers(int32_type, steps);
                to.store(offset, from.load(offset, lanes, {.mask = each < read}), {.mask = each < written});
            });
        });
    }
};

bool copier::goes_by_warp(const chip& target, int bytes) {
    return (bytes == 4 || bytes == 16) && bytes <= target.warp_copy_bytes;
}

bool copier::is_asynchronous(int bytes) const {
    return (target_->async_copy && bytes >= 4) || goes_by_warp(*target_, bytes);
}

std::vector<copier::piece> copier::pieces_of(const copy_end& to, const copy_end& from, int length, int lanes) const {
    const int bytes = bytes_of(to.data, lanes);
    if (to.data.type() != from.data.type())
        fail("a copy cannot turn ", from.data.type(), " into ", to.data.type());
    if (length < 0 || bytes < 1 || bytes > 16 || !std::has_single_bit(static_cast<unsigned>(bytes)))
        fail("a copy cannot move ", length, " elements in pieces of ", bytes, " bytes: use 1, 2, 4, 8 or 16 bytes");
    const value written = inside(to, length);
    const value read = min(inside(from, length), written);
    const value own = target_->hardware->thread_index(*code_) * lanes;
    std::vector<piece> pieces;
    for (int first = 0; first < length; first += code_->threads() * lanes)
        pieces.push_back({to.data.at(to.offset), from.data.at(from.offset), own + first, lanes, written, read});
    return pieces;
}

void copier::load(const copy_end& to, const copy_end& from, int length, int lanes) {
    check_spaces(from, to);
    // Narrower pieces are better than pieces that pass through registers.
    if (const int word = 4 / bytes_of(to.data, 1);
        word > 0 && lanes > word && goes_by_warp(*target_, 4) && !goes_by_warp(*target_, bytes_of(to.data, lanes)))
        lanes = word;
    const primitives& hardware = *target_->hardware;
    for (const piece& each : pieces_of(to, from, length, lanes)) {
        const buffer source = each.from.at(each.offset);
        if (goes_by_warp(*target_, each.bytes()))
            hardware.copy_for_warp(each.to, each.offset, source, each.bytes(), each.is_whole());
        else if (is_asynchronous(each.bytes()))
            code_->when(each.is_whole(),
                        [&] { hardware.copy_async(each.to.at(each.offset), source, each.bytes(), {}); });
        else
            defer([each, x = each.load_whole()] { each.store_whole(x); });
        defer([each] { each.finish_edge(); });
    }
}

void copier::store(const copy_end& to, const copy_end& from, int length, int lanes) const {
    check_spaces(to, from);
    for (const piece& each : pieces_of(to, from, length, lanes)) {
        each.store_whole(each.load_whole());
        each.finish_edge();
    }
}

void copier::start_piece(const buffer& to, const value& offset, const buffer& from, int lanes,
                         const value& valid) const {
    const int bytes = bytes_of(to, lanes);
    if (!goes_by_warp(*target_, bytes)) {
        target_->hardware->copy_async(to.at(offset), from, bytes, valid);
        return;
    }
    target_->hardware->copy_for_warp(to, offset, from, bytes, valid);
    if (valid.defined())
        to.store(offset, code_->zero(to.type(), lanes), {bytes, !valid});
}

void copier::close_group() const {
    if (is_asynchronous(4))
        target_->hardware->commit_copies(*code_);
}

void copier::store_deferred() {
    for (const std::function<void()>& store : std::exchange(deferred_, {}))
        store();
}

void copier::commit() {
    store_deferred();
    close_group();
}

void copier::wait(int pending) const {
    if (is_asynchronous(4))
        target_->hardware->wait_copies(*code_, pending);
}

} // namespace ingot::gpu
