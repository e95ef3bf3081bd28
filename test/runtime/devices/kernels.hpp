#pragma once

#include <cstdint>

/// Kernels with the calling convention of a host. Each block does `block_size` elements.
inline constexpr std::int64_t block_size = 64;

extern "C" {
using test_kernel = void(const std::uint64_t* arguments, std::int64_t begin, std::int64_t end);

/// (a, b, out, n). It writes NaN if a buffer is misaligned.
test_kernel add;
/// (a, b, out, n), with a megabyte of stack.
test_kernel subtract;
/// (out, index) writes 1 there, and nothing else.
test_kernel poke;
/// (table, n, int64 index, out, fault word)
test_kernel look_up;
test_kernel strided_copy;
/// See `runtime::line_writer`.
test_kernel write_lines;
}
