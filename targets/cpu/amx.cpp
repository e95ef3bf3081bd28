#include "targets/cpu/amx.hpp"

#include "targets/kernel/state.hpp"

#include <algorithm>

namespace ingot::cpu {
namespace {

using kernel::buffer;
using kernel::value;
using kernel::values;

constexpr int word_bytes = 4;
constexpr int row_bytes = 64;
/// The registers hold two by two squares of sums, then two of the left operand and two of the right.
constexpr int side = 2;
constexpr int first_left = side * side;
constexpr int first_right = first_left + side;
constexpr int registers = first_right + side;

bool is_bf16(const product_tiling& tiling) { return tiling.instruction.left == bf16_type; }

/// One layer of one strip of one panel.
class amx_tile {
public:
    amx_tile(codegen::emitter& e, const product_tiling& tiling, const product_operands& operands,
             const strip_work& strip, std::span<const buffer> rows, const expr& panel)
        : f_(&e.code()), t_(&tiling), left_(rows.front()), height_(static_cast<int>(rows.size())),
          left_stride_(operands.left.row_stride()), right_(operands.right.panel(strip.layer, strip.panels, panel)),
          sums_(strip.sums.at(e.indices().evaluate((panel - strip.panels.begin) * tiling.tile.columns()))),
          words_(e.indices().evaluate(tiling.words(strip.layer.depth.end - strip.layer.depth.begin))),
          is_first_layer_(e.indices().test(equal(strip.layer.number, 0))) {}

    void multiply() const {
        for (int first = 0; first < t_->tile.vectors; first += side)
            multiply_squares(first, std::min(t_->tile.vectors - first, side));
    }

    /// A row at a time, for the rare tile in which AMX would flush subnormal numbers.
    void multiply_by_fma() const {
        dot_instruction instruction = t_->instruction;
        instruction.what = dot_instruction::kind::fma_of_pairs;
        const int lanes = t_->tile.lanes;
        f_->loop(0, height_, 1, [&](const value& row) {
            const buffer kept = sums_.at(row * t_->group_columns());
            const auto add_word = [&](const value& word, values sums) {
                const value left =
                    instruction.broadcast_left(left_.at(row * left_stride_).at(word * instruction.depth), lanes);
                for (int j = 0; j < t_->tile.vectors; ++j)
                    sums[j] = instruction.add_products(left, right_at(word, j).load(0, t_->deep_lanes()), sums[j]);
                return sums;
            };
            const values sums = f_->loop(0, words_, 1, values(t_->tile.vectors, f_->zero(float_type, lanes)), add_word);
            for (int j = 0; j < t_->tile.vectors; ++j)
                kept.store(j * lanes, select(is_first_layer_, sums[j], sums[j] + kept.load(j * lanes, lanes)));
        });
    }

private:
    value name(int number) const { return f_->integer(int8_type, number); }

    /// `stride` counts the elements of `rows`.
    void move(const char* instruction, int number, const buffer& rows, std::int64_t stride) const {
        const value bytes = f_->integer(int64_type, stride * static_cast<std::int64_t>(size_of(rows.type())));
        f_->intrinsic(to_text("llvm.x86.", instruction), {}, {name(number), rows, bytes});
    }

    buffer right_at(const value& word, int vector) const {
        return right_.at(word * (t_->tile.vectors * t_->deep_lanes())).at(vector * t_->deep_lanes());
    }

    void multiply_squares(int first_vector, int vectors) const {
        const auto for_each_square = [&](const std::function<void(int i, int j)>& visit) {
            for (int i = 0; i < height_ / amx_rows; ++i)
                for (int j = 0; j < vectors; ++j)
                    visit(i, j);
        };
        const auto move_sums = [&](const char* instruction) {
            for_each_square([&](int i, int j) {
                const std::int64_t place = (i * amx_rows * t_->group_columns()) + ((first_vector + j) * t_->tile.lanes);
                move(instruction, (i * side) + j, sums_.at(place), t_->group_columns());
            });
        };
        f_->when(is_first_layer_, [&] {
            for_each_square([&](int i, int j) { f_->intrinsic("llvm.x86.tilezero", {}, {name((i * side) + j)}); });
        });
        f_->when(!is_first_layer_, [&] { move_sums("tileloadd64"); });
        f_->loop(0, words_, t_->amx_words, [&](const value& word) {
            // Each operand is loaded just before its first product. The weights pass the first cache by.
            for_each_square([&](int i, int j) {
                if (j == 0)
                    move("tileloadd64", first_left + i,
                         left_.at(word * t_->instruction.depth).at(i * amx_rows * left_stride_), left_stride_);
                if (i == 0)
                    move("tileloaddt164", first_right + j, right_at(word, first_vector + j),
                         std::int64_t{t_->tile.vectors} * t_->deep_lanes());
                f_->intrinsic(is_bf16(*t_) ? "llvm.x86.tdpbf16ps" : "llvm.x86.tdpbusd", {},
                              {name((i * side) + j), name(first_left + i), name(first_right + j)});
            });
        });
        move_sums("tilestored64");
    }

    kernel::function* f_;
    const product_tiling* t_;
    buffer left_;
    int height_;
    std::int64_t left_stride_;
    buffer right_;
    buffer sums_;
    value words_;
    value is_first_layer_;
};

} // namespace

int amx_words_for(const kernel::machine& machine, instruction_ref product) {
    using enum dot_instruction::kind;
    const dot_instruction instruction = choose_instruction(machine, product);
    const expr words = ceil_div(product->input(0)->dims().back(), instruction.depth);
    const bool has_product = (instruction.what == vpdpbusd && kernel::has_feature(machine, "amx-int8")) ||
                             (instruction.what == vdpbf16ps && kernel::has_feature(machine, "amx-bf16"));
    if (!has_product || machine.vector_bytes != row_bytes || !words.is_constant() || words == 0)
        return 0;
    // The registers' shapes are set once, so all products take the same part of K, and none reads past its end.
    constexpr int most = row_bytes / word_bytes;
    for (int count = most; count >= most / 4; --count)
        if (words.constant() % count == 0)
            return count;
    return 0;
}

void configure_amx(kernel::function& f, const product_tiling& tiling) {
    constexpr int first_width = 16;
    constexpr int first_height = 48;
    std::vector<std::int64_t> settings(row_bytes);
    // The palette.
    settings[0] = 1;
    for (int i = 0; i < registers; ++i) {
        const bool is_left = i >= first_left && i < first_right;
        settings[first_width + (2 * i)] = is_left ? tiling.amx_words * word_bytes : row_bytes;
        settings[first_height + i] = i >= first_right ? tiling.amx_words : amx_rows;
    }
    const buffer memory = f.local(uint8_type, row_bytes);
    memory.store(0, f.integers(uint8_type, settings));
    f.intrinsic("llvm.x86.ldtilecfg", {}, {memory});
}

void release_amx(kernel::function& f) { f.intrinsic("llvm.x86.tilerelease", {}, {}); }

void multiply_strip_by_amx(codegen::emitter& e, const product_tiling& tiling, const product_operands& operands,
                           const strip_work& strip, std::span<const buffer> rows) {
    const value strip_needs_fma = is_bf16(tiling) ? operands.left.has_tiny_values(strip.layer, rows) : value{};
    loop(e, strip.panels, tiling.panels(), [&](const expr& panel) {
        const amx_tile tile{e, tiling, operands, strip, rows, panel};
        if (!is_bf16(tiling)) {
            tile.multiply();
            return;
        }
        value needs_fma = strip_needs_fma | operands.right.has_tiny_values(strip.panels, panel);
        if (tiling.layers() != 1) {
            // AMX would flush the sums that such a layer has left, too.
            const value place = e.indices().evaluate((strip.number - strip.band.begin) * tiling.group_panels + panel -
                                                     strip.panels.begin);
            needs_fma = needs_fma | (e.indices().test(less(0, strip.layer.number)) & strip.tiny_tiles.load(place));
            strip.tiny_tiles.store(place, needs_fma);
        }
        e.code().when(needs_fma, [&] { tile.multiply_by_fma(); });
        e.code().when(!needs_fma, [&] { tile.multiply(); });
    });
}

} // namespace ingot::cpu
