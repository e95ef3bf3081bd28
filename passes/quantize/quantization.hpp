#pragma once

#include <ingot/builder.hpp>
#include <ingot/target.hpp>

/// The passes of quantised programs. Each is in the file of its name.
namespace ingot::passes {

/// True if the name of the node that `ins` came from is one of `globs`, or matches one.
bool is_named(instruction_ref ins, const std::vector<std::string>& globs);

/// Multiplies the codes themselves, where both operands of a product or a convolution are dequantised from 8 bits.
struct multiply_codes {
    /// The types of FP8 whose scales may also change along the sum.
    std::vector<element_type> block_types;

    static std::string name() { return "multiply_codes"; }
    void apply(module& m) const;
};

/// True for a max pooling with no window of nothing but padding. Among codes, such a window would get the lowest one,
/// where it had minus infinity.
bool is_max_of_full_windows(instruction_ref pooling);

/// Moves a `quantizelinear` to 8 bits ahead of the max poolings, concats and `extend`s that only it uses.
struct hoist_quantize {
    static std::string name() { return "hoist_quantize"; }
    static void apply(module& m);
    /// Does so for one, and gives those that stand in its place.
    static std::vector<instruction_ref> hoist(module& m, instruction_ref quantize);
};

/// `x` rounded to int8 and back, with a scale for each row that is found at the call.
instruction_ref with_row_scales(builder& b, instruction_ref x);

/// Has the products of 4-bit integer weights multiply int8 (W4A8). It changes results, so it runs only where it is
/// asked for.
struct quantize_activations {
    /// Globs of the names of nodes that stay.
    std::vector<std::string> kept;

    static std::string name() { return "quantize_activations"; }
    void apply(module& m) const;
};

/// Shortens the way from int32 sums or codes to the next codes, where all scales on it are constants. The new scale
/// moves into the constants before it. Codes that are only dequantised again stay floats, and are clamped.
struct fold_requantize {
    static std::string name() { return "fold_requantize"; }
    static void apply(module& m);
};

/// Makes a `scaled_dot` a float product of dequantised operands.
struct expand_block_scales {
    /// The types of operand for which it stays.
    std::vector<element_type> kept;

    static std::string name() { return "expand_block_scales"; }
    void apply(module& m) const;
};

/// For chips whose only FP8 is fnuz: multiplies halves of e4m3fn operands, which e4m3fnuz holds exactly.
struct use_fnuz {
    static std::string name() { return "use_fnuz"; }
    static void apply(module& m);
};

/// Stores literals of 2 and 4 bits in that many, for their readers to unpack.
struct pack_codes {
    static std::string name() { return "pack_codes"; }
    static void apply(module& m);
};

} // namespace ingot::passes
