#include "targets/cuda/chips.hpp"
#include "targets/gpu/tile/mma.hpp"
#include "targets/hip/chips.hpp"

#include <doctest/doctest.h>

#include <set>

namespace ingot::test {
namespace {

using gpu::cell;
using gpu::layout;
using gpu::shared_layout;

layout accumulator() { return {{{0, 2}, {0, 4}, {1, 0}, {2, 0}, {4, 0}}, {{0, 1}, {8, 0}}}; }

cell place_of(const layout& x, int lane, int element) {
    return gpu::cell_of(x.lane, lane) + gpu::cell_of(x.element, element);
}

cell extent_of(const layout& x) { return place_of(x, -1, -1) + cell{1, 1}; }

/// Eight lanes read 16 bytes each at the same place of neighbouring lines, as `ldmatrix` does.
gpu::shared_access down_a_column() { return {{{1, 0}, {2, 0}, {4, 0}}}; }

bool is_one_to_one(const shared_layout& x) {
    std::set<int> offsets;
    for (int i = 0; i < x.elements(); ++i)
        offsets.insert(x.offset({i / x.length, i % x.length}));
    return std::ssize(offsets) == x.elements() && *offsets.begin() == 0 && *offsets.rbegin() == x.elements() - 1;
}

TEST_CASE("a fragment's bases give the manual's formula") {
    for (int lane = 0; lane < 32; ++lane) {
        for (int i = 0; i < 4; ++i)
            CHECK(place_of(accumulator(), lane, i) == cell{(lane / 4) + (8 * (i / 2)), (2 * (lane % 4)) + (i % 2)});
        const gpu::coordinates first = gpu::coordinates_of(accumulator().lane, lane);
        CHECK(cell{static_cast<int>(first.row.constant()), static_cast<int>(first.column.constant())} ==
              place_of(accumulator(), lane, 0));
    }
    CHECK(extent_of(accumulator()) == cell{16, 8});
    CHECK(accumulator().held() == cell{2, 2});
    CHECK(accumulator().run() == 2);
    CHECK(place_of(accumulator().transposed(), 6, 3) == cell{5, 9});
}

TEST_CASE("bases that share a bit combine by exclusive or") {
    CHECK(gpu::cell_of(std::vector<cell>{{0, 1}, {0, 2}, {1, 2}, {2, 0}}, 5) == cell{1, 3});
    CHECK(gpu::cell_of(std::vector<cell>{{0, 1}, {0, 2}, {1, 2}, {2, 0}}, 6) == cell{1, 0});
}

TEST_CASE("a compact layout gives each lane a block of neighbours") {
    const layout compact = accumulator().compact();
    CHECK(extent_of(compact) == extent_of(accumulator()));
    CHECK(compact.element == std::vector<cell>{{0, 1}, {1, 0}});
}

TEST_CASE("TMA's swizzle moves each piece of 16 bytes by its line, modulo 8") {
    const shared_layout x = shared_layout::for_tma(half_type, 16, 128);
    for (int line = 0; line < 16; ++line)
        for (int piece = 0; piece < 16; ++piece)
            CHECK(x.offset({line, 8 * piece}) == (piece / 8 * 16 * 64) + (line * 64) + (8 * ((piece ^ line) % 8)));
}

TEST_CASE("bank conflicts are counted, and a swizzle removes them") {
    for (const auto& [length, conflicts] : {std::pair{8, 1}, {16, 2}, {32, 4}, {64, 8}, {256, 8}}) {
        CHECK(shared_layout::for_accesses(half_type, 64, length, {}).bank_conflicts(down_a_column()) == conflicts);
        const shared_layout swizzled = shared_layout::for_accesses(half_type, 64, length, std::array{down_a_column()});
        CHECK(swizzled.bank_conflicts(down_a_column()) == 1);
        CHECK(is_one_to_one(swizzled));
    }
    // Lanes that read one word share it.
    CHECK(shared_layout::for_accesses(float_type, 8, 32, {}).bank_conflicts({{{0, 0}, {0, 0}, {0, 1}}, 4}) == 1);
}

TEST_CASE("NVIDIA's matrix instructions get operands of 16 bits without conflicts, whichever way they lie") {
    for (const std::string& name : cuda::chip_names()) {
        const gpu::chip chip = cuda::describe_chip(name);
        if (!chip.matrix_loads)
            continue;
        const gpu::matrix_instruction& instruction = chip.matrix_instructions.at(0);
        for (const layout& fragment : {instruction.a, instruction.b}) {
            for (const int length : {32, 64, 96, 128}) {
                for (const bool is_transposed : {false, true}) {
                    INFO(name, ", lines of ", length);
                    const gpu::shared_access access = access_of(chip, fragment, half_type, is_transposed);
                    const shared_layout x = shared_layout::for_accesses(half_type, 64, length, std::array{access});
                    CHECK(x.bank_conflicts(access) == 1);
                    CHECK(is_one_to_one(x));
                }
            }
        }
    }
}

TEST_CASE("AMD's matrix instructions get operands of 16 bits without conflicts in AMD's phases") {
    for (const char* name : {"gfx908", "gfx942", "gfx950", "gfx1100", "gfx1201"}) {
        const gpu::chip chip = hip::describe_chip(name);
        const layout fragment = gpu::matrix_unit::of(chip.matrix_instructions.at(0)).deepened(chip).a;
        for (const int length : {32, 64, 128}) {
            INFO(name, ", lines of ", length);
            const std::array accesses{access_of(chip, fragment, half_type, false)};
            CHECK(accesses[0].bytes == 16);
            CHECK(shared_layout::for_accesses(half_type, 64, length, {}).bank_conflicts(accesses[0]) > 1);
            const shared_layout x = shared_layout::for_accesses(half_type, 64, length, accesses).refined(accesses);
            CHECK(x.bank_conflicts(accesses[0]) == 1);
            CHECK(is_one_to_one(x));
        }
    }
}

TEST_CASE("short lines that change places can be written eight apart without conflicts") {
    const std::array accesses{gpu::shared_access{{{8, 0}, {16, 0}, {0, 4}, {0, 8}}, 8}};
    shared_layout x = shared_layout::for_accesses(half_type, 64, 32, accesses);
    CHECK(x.refined(accesses).bank_conflicts(accesses[0]) == 2);
    x.swaps_lines = true;
    CHECK(x.refined(accesses).bank_conflicts(accesses[0]) == 1);
    CHECK(is_one_to_one(x.refined(accesses)));
}

TEST_CASE("every chip's fragments cover their instruction") {
    std::vector<gpu::chip> chips;
    std::ranges::transform(cuda::chip_names(), std::back_inserter(chips), cuda::describe_chip);
    std::ranges::transform(hip::chip_names(), std::back_inserter(chips), hip::describe_chip);
    for (const gpu::chip& chip : chips) {
        for (const gpu::matrix_instruction& each : chip.matrix_instructions) {
            INFO(chip.name, ", ", each.operand);
            CHECK(extent_of(each.a) == cell{each.m, each.k});
            CHECK(extent_of(each.b) == cell{each.n, each.k});
            CHECK(extent_of(each.c) == cell{each.m, each.n});
            CHECK(each.c.elements() * chip.warp_size == each.m * each.n);
        }
    }
}

} // namespace
} // namespace ingot::test
