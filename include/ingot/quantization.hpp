#pragma once

#include <ingot/program.hpp>

namespace ingot {

/// Makes each op of those names, or with "all" every op, work in half on its float32 and float64 inputs, which
/// saturate. Results get their old types back. `compile_options::precision` narrows only where that is safe.
void quantize_fp16(program& p, const std::vector<std::string>& names = {"all"});
void quantize_bf16(program& p, const std::vector<std::string>& names = {"all"});

} // namespace ingot
