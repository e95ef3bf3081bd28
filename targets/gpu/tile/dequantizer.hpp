#pragma once

#include "passes/analysis/graph_element.hpp"
#include "targets/codegen/emitter.hpp"

namespace ingot::gpu {

/// A right operand of half or bf16 that is `(code - zero) * scale`, with integer codes of 2, 4 or 8 bits along the
/// depth, a zero point like them, and a scale of its own type. It is decoded two weights at a time, to the very values
/// that the graph defines.
///
/// One logical instruction keeps a code in each half of a word, and gives it the exponent at which its lowest bit is
/// worth 1. The sum that takes that power of two and the zero point away is exact, so only the product with the scale
/// rounds. The two codes lie half a word apart, so the weights come in another order than that of k, unless the codes
/// are interleaved: see `code_order`.
class dequantizer {
public:
    /// Nothing if the operand is made in any other way, or the chip cannot compute with pairs of its type.
    static std::optional<dequantizer> find(const kernel::machine& target, instruction_ref weights);
    /// For int8 weights that are such a product with a scale of half, rounded. Those are decoded only into fragments.
    static std::optional<dequantizer> find_rounded(instruction_ref weights);

    /// How many codes 16 bytes hold.
    int vector_depth() const { return 128 / bits_; }
    /// The fewest that can be loaded and decoded.
    int least_depth() const { return 32 / bits_; }

    static constexpr std::size_t loaded_values = 3;
    /// Loads what `depth` weights of one column are made of, from the element `first` on, which is at a multiple of
    /// `depth`. Where that is not valid, they decode to zeros.
    kernel::values load(codegen::emitter& body, const codegen::position& first, int depth) const;
    kernel::value decode(std::span<const kernel::value> loaded, int depth) const;
    /// A vector along k, in the order of the decoded weights.
    kernel::value reorder(const kernel::value& row) const;
    /// Decoded weights, in the order of k.
    kernel::value in_order(const kernel::value& weights) const;

    // Codes of 4 bits can also be decoded into the fragments of a matrix instruction whose other operand is in shared
    // memory. Unless they are interleaved, that goes a byte at a time, and takes a quarter more instructions.
    int bits() const { return bits_; }
    bool is_interleaved() const { return is_interleaved_; }
    instruction_ref bytes() const { return bytes_.ins; }
    /// The `extract_bits` that reads them.
    instruction_ref fields() const { return fields_; }
    /// The index in `bytes` of the code for the operand's element `at`. For interleaved codes, it is where that would
    /// be if they were not.
    tensor_index byte_index(const tensor_index& at) const { return index_at(bytes_, at); }
    /// True if `bytes` is made of columns of 4-bit codes, each of which is whole vectors of 16 bytes.
    bool has_whole_rows() const;
    /// How many neighbours along k have one scale and one zero point: a power of two, up to `most`.
    int shared_run(int most) const;
    /// Loads the scales and zero points of `depth` weights of one column, and computes nothing from them.
    kernel::values load_groups(codegen::emitter& body, const tensor_index& first, int depth) const;
    /// Those of each run: a pair of scales and a pair of offsets, or for int8 the weight of each code.
    int factor_words() const { return is_rounded_ ? 4 : 2; }
    /// The words for each `shared_run(depth)` of them. Where `first` is not valid, its index must still be in range,
    /// and the weights decode to zeros.
    kernel::value factors(codegen::emitter& body, const codegen::position& first, int depth,
                          const kernel::values& loaded) const;
    /// One word of weights, from the int32 number `quarter` of a word of codes, or of two for int8.
    kernel::value decode_quarter(const kernel::value& words, const kernel::value& quarter,
                                 const kernel::value& factors) const;
    /// The same from a word of interleaved codes, which holds four such, or two for int8.
    kernel::value decode_part(const kernel::value& word, int number, const kernel::value& factors) const;

private:
    bool match(instruction_ref weights);
    bool match_codes(const graph_element& codes);
    bool match_interleaved(const graph_element& places);
    bool match_zero(const graph_element& zero);
    bool match_scale(const graph_element& scale);

    bool has_packed_zeros() const;
    /// What is loaded of the zero points.
    graph_element stored_zeros() const { return has_packed_zeros() ? zero_.input(0).input(0) : zero_; }
    /// The codes within this many of the lowest bits are in the fraction as they lie.
    int window() const { return format_of(type_).mantissa_bits >= 8 ? 8 : 4; }
    /// The bits of the number in which a code `low` bits up is worth itself, with its sign flipped if it has one.
    std::uint32_t raising(int low) const;
    /// `part` for every `step`th of `depth` weights.
    kernel::value every(codegen::emitter& body, const graph_element& part, const codegen::position& first, int depth,
                        int step) const;
    /// The two codes at `bit` of each half of a word, as weights. The other two are pairs.
    kernel::value decode_pair(const kernel::value& word, int bit, const kernel::value& offsets,
                              const kernel::value& scales) const;
    /// The int8 weights of the lowest four codes.
    static kernel::value look_up(const kernel::value& codes, const kernel::value& table);
    kernel::value table_of(const kernel::value& scale, const kernel::value& zero) const;
    kernel::value unpack_zeros(const kernel::value& bytes, const kernel::value& places) const;
    /// What makes a signed code an unsigned one.
    int bias() const { return is_signed_ ? 1 << (bits_ - 1) : 0; }
    /// The index of `part` for the operand's element `at`.
    tensor_index index_at(const graph_element& part, const tensor_index& at) const;
    /// The same with `k`, and any column.
    tensor_index index_for(const graph_element& part, const expr& k) const;
    /// True if each `count` neighbours along k have the same element of `part`.
    bool is_shared_by(const graph_element& part, int count) const;
    /// The largest such count, up to `most`.
    int run_of(const graph_element& part, int most) const;

    element_type type_ = half_type;
    bool is_rounded_ = false;
    /// The symbols of the operand's index, in terms of which the elements below have theirs.
    tensor_index symbols_;
    expr depth_;
    graph_element bytes_;
    instruction_ref fields_ = nullptr;
    int bits_ = 8;
    bool is_interleaved_ = false;
    bool is_signed_ = false;
    /// Its instruction is null if all weights have `only_zero_`.
    graph_element zero_;
    double only_zero_ = 0;
    graph_element scale_;
    /// This many neighbours along k have one scale and one zero point.
    int run_ = 1;
};

} // namespace ingot::gpu
