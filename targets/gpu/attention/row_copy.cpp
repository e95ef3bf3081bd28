#include "targets/gpu/attention/row_copy.hpp"

namespace ingot::gpu {

int row_copy::lanes() const { return lanes_dividing(size, widest_access / static_cast<int>(size_of(source->type()))); }

std::function<void()> row_copy::start_piece(const block& here, const kernel::buffer& to, const expr& number) const {
    fused::emitter& body = *here.body;
    const int across = columns / lanes();
    const int bytes = lanes() * static_cast<int>(size_of(to.type()));
    const expr lane = fused::index_values::lane(lanes());
    const expr row = number / across;
    const expr column = number % across * lanes();
    const expr in_tile = less(row, rows);
    const expr in_row = less(column, size);
    // Within the row, so that views of it simplify.
    const expr piece = proved(in_row) ? number % across
                                      : here.indices().bind(here.indices().evaluate(number % across), size / lanes());
    fused::position at = locate(row, piece * lanes() + lane);
    at.valid = both(at.valid, both(in_tile, in_row));
    const expr offset = place(row, column);

    const std::optional<fused::direct_read> read = body.find_direct_read(source, at);
    if (here.target->async_copy && bytes >= 4 && read && !read->valid.depends_on(lane) &&
        !(read->offset - lane).depends_on(lane) && lanes_dividing(read->offset - lane, lanes()) == lanes()) {
        const kernel::buffer from = body.input_buffer(read->input).at(here.indices().evaluate(read->offset - lane));
        const kernel::value valid = proved(read->valid) ? kernel::value{} : here.indices().test(read->valid);
        here.when(in_tile,
                  [&] { here.hardware().copy_async(to.at(here.indices().evaluate(offset)), from, bytes, valid); });
        return {};
    }
    const kernel::value x = splat(body.compute_stored(source, at), lanes());
    const kernel::value stored = select(here.indices().test(at.valid), x, here.code().zero(x.type()));
    return [&here, to, offset, in_tile, stored, bytes] {
        here.when(in_tile, [&] { to.store(here.indices().evaluate(offset), stored, {bytes}); });
    };
}

void row_copy::start(const block& here, copier& copies, const kernel::buffer& to) const {
    const int pieces = rows * columns / lanes();
    // Too many pieces would not fit in registers.
    if (pieces > 16 * here.threads) {
        start_in_loop(here, to, here.thread, here.threads);
        return;
    }
    for (int first = 0; first < pieces; first += here.threads)
        if (std::function<void()> store = start_piece(here, to, first + here.thread))
            copies.defer(std::move(store));
}

void row_copy::start_in_loop(const block& here, const kernel::buffer& to, const expr& thread, int threads) const {
    here.indices().loop(ceil_div(rows * columns / lanes(), threads), [&](const expr& turn) {
        if (const std::function<void()> store = start_piece(here, to, turn * threads + thread))
            store();
    });
}

} // namespace ingot::gpu
