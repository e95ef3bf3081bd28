#include "src/onnx/importers/ragged_batch.hpp"

#include "src/ops/ordering/ordering.hpp"

namespace ingot::onnx {

term parts_of(builder& b, const term& ends, const expr& count) {
    return min(term{b, b.add(op::search_sorted{0}, ends.get(), (positions(b, count) + 1).get())}, ends.dims()[0] - 1);
}

term at_most(builder& b, const term& x, const term& most, const expr& bound) {
    return positions(b, bound + 1).gather(0, where((x < 0) | (x > most), bound + 1, x));
}

ragged_batch::ragged_batch(node& n, std::size_t input, const expr& tokens) {
    const term offsets = term{n, n.input_of_rank(input, 1)}.to(int64_type);
    count = offsets.dims()[0] - 1;
    const term ends = at_most(n, offsets.slice(0, 1, count + 1), tokens, tokens).reshaped({count});
    starts = at_most(n, offsets.slice(0, 0, count).reshaped({count}), ends, tokens);
    lengths = ends - starts;
    sequence = parts_of(n, ends, tokens);
    place = positions(n, tokens) - starts.gather(0, sequence);
}

} // namespace ingot::onnx
