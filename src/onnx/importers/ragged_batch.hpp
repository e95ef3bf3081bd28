#pragma once

#include "src/onnx/term.hpp"

/// The tokens of many sequences in one list.
namespace ingot::onnx {

/// For each of `count` positions, the part in which it lies, of those that end at `ends`. The last takes any beyond.
term parts_of(builder& b, const term& ends, const expr& count);

/// `x`, which must be from 0 to `most`. Looking it up in the list of those has it checked.
term at_most(builder& b, const term& x, const term& most, const expr& bound);

/// Sequences by their offsets in the list of tokens.
struct ragged_batch {
    ragged_batch(node& n, std::size_t input, const expr& tokens);

    term of_tokens(const term& each) const { return each.gather(0, sequence); }

    expr count;
    /// For each sequence.
    term starts = 0;
    term lengths = 0;
    /// For each token: its sequence, and its place among that one's tokens.
    term sequence = 0;
    term place = 0;
};

} // namespace ingot::onnx
