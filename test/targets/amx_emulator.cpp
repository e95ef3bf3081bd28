#include "amx_emulator.hpp"

#ifdef __x86_64__

#include <array>
#include <atomic>
#include <bit>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <utility>

#include <ucontext.h>

namespace ingot::test {
namespace {

struct tile {
    int rows = 0;
    int words = 0;
    std::array<std::array<std::uint32_t, 16>, 16> data{};
};

thread_local std::array<tile, 8> tiles;
std::atomic<std::size_t> product_count;

void expect(bool holds, const char* what) {
    if (holds)
        return;
    static_cast<void>(std::fprintf(stderr, "AMX faults: %s\n", what));
    std::abort();
}

enum prefix : std::uint8_t { none, x66, xf3, xf2 };

/// One with a VEX prefix of three bytes.
struct instruction {
    instruction(const std::uint8_t* code, const greg_t* saved)
        : kind(static_cast<prefix>(code[2] & 3U)), opcode(code[3]), mode(code[4] >> 6U), reg(code[4] >> 3U & 7U),
          rm(code[4] & 7U), third(~code[2] >> 3U & 15U) {
        expect(code[0] == 0xc4 && (code[1] & 0x9fU) == 0x82 && (code[2] & 0x84U) == 0, "this is none of its own");
        if (mode == 3)
            return;
        constexpr std::array order{REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP, REG_RSI, REG_RDI,
                                   REG_R8,  REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15};
        unsigned base = rm;
        if (rm == 4) {
            const unsigned sib = code[length++];
            const unsigned number = (sib >> 3U & 7U) | (~code[1] >> 3U & 8U);
            index = number == 4 ? 0 : saved[order.at(number)] << (sib >> 6U);
            base = sib & 7U;
        }
        expect(mode != 0 || base != 5, "an address has no base");
        std::int32_t displacement = mode == 1 ? static_cast<std::int8_t>(code[length]) : 0;
        if (mode == 2)
            std::memcpy(&displacement, code + length, 4);
        length += mode == 2 ? 4 : mode;
        address = std::bit_cast<std::uint8_t*>(saved[order.at(base | (~code[1] >> 2U & 8U))] + displacement);
    }

    prefix kind;
    unsigned opcode;
    unsigned mode;
    unsigned reg;
    unsigned rm;
    unsigned third;
    unsigned length = 5;
    /// Without the scaled index, which is the stride of a tile's rows.
    std::uint8_t* address = nullptr;
    std::int64_t index = 0;
};

tile& configured(unsigned number) {
    expect(tiles.at(number).rows > 0, "a register has no shape");
    return tiles.at(number);
}

void configure(const std::uint8_t* settings) {
    std::array<std::uint8_t, 64> rest{};
    std::memcpy(rest.data(), settings, rest.size());
    expect(std::exchange(rest[0], 0) == 1, "the palette is not 1");
    for (std::size_t i = 0; i < tiles.size(); ++i) {
        const int bytes = std::exchange(rest.at(16 + (2 * i)), 0);
        tiles.at(i) = {std::exchange(rest.at(48 + i), 0), bytes / 4};
        expect(tiles.at(i).rows <= 16 && bytes <= 64 && bytes % 4 == 0, "a shape is not allowed");
    }
    expect(rest == decltype(rest){}, "a reserved byte is set");
}

float flushed(float x) { return std::fpclassify(x) == FP_SUBNORMAL ? std::copysign(0.0F, x) : x; }

std::uint32_t add_bf16(std::uint32_t sum, const tile& a, const tile& b, int row, int column) {
    std::array<float, 2> halves{};
    for (int k = 0; k < a.words; ++k) {
        for (unsigned i = 0; i < 2; ++i) {
            const auto real = [&](std::uint32_t word) { return flushed(std::bit_cast<float>(word >> 16 * i << 16U)); };
            halves.at(i) = flushed(std::fma(real(a.data[row][k]), real(b.data[k][column]), halves.at(i)));
        }
    }
    return std::bit_cast<std::uint32_t>(flushed(flushed(std::bit_cast<float>(sum)) + flushed(halves[0] + halves[1])));
}

std::uint32_t add_bytes(std::uint32_t sum, const tile& a, const tile& b, int row, int column) {
    for (int k = 0; k < a.words; ++k)
        for (unsigned shift = 0; shift < 32; shift += 8)
            sum += static_cast<std::uint8_t>(a.data[row][k] >> shift) *
                   static_cast<std::int8_t>(b.data[k][column] >> shift);
    return sum;
}

void multiply(const instruction& it, decltype(&add_bytes) add) {
    tile& c = configured(it.reg);
    const tile& a = configured(it.rm);
    const tile& b = configured(it.third);
    expect(&a != &b && &a != &c && &b != &c, "a product names a register twice");
    expect(c.rows == a.rows && c.words == b.words && a.words == b.rows, "a product's shapes do not fit");
    for (int row = 0; row < c.rows; ++row)
        for (int column = 0; column < c.words; ++column)
            c.data[row][column] = add(c.data[row][column], a, b, row, column);
    ++product_count;
}

void move(const instruction& it) {
    tile& held = configured(it.reg);
    for (int row = 0; row < held.rows; ++row) {
        void* memory = it.address + (row * it.index);
        void* own = held.data[row].data();
        std::memcpy(it.kind == xf3 ? memory : own, it.kind == xf3 ? own : memory, 4UL * held.words);
    }
}

void step(int /*signal*/, siginfo_t* /*info*/, void* context) {
    greg_t* saved = static_cast<ucontext_t*>(context)->uc_mcontext.gregs;
    const instruction it{std::bit_cast<const std::uint8_t*>(saved[REG_RIP]), saved};
    if (it.opcode == 0x49 && it.kind == none && it.mode != 3)
        configure(it.address + it.index);
    else if (it.opcode == 0x49 && it.kind == none)
        tiles = {};
    else if (it.opcode == 0x49 && it.kind == xf2)
        configured(it.reg).data = {};
    else if (it.opcode == 0x4b && it.kind != none)
        move(it);
    else if (it.opcode == 0x5e && it.kind == x66)
        multiply(it, add_bytes);
    else if (it.opcode == 0x5c && it.kind == xf3)
        multiply(it, add_bf16);
    else
        expect(false, "the instruction is unknown");
    saved[REG_RIP] += it.length;
}

} // namespace

amx_emulator::amx_emulator() {
    struct sigaction action{};
    action.sa_sigaction = step;
    action.sa_flags = SA_SIGINFO;
    sigaction(SIGILL, &action, &before_);
    product_count = 0;
}

amx_emulator::~amx_emulator() { sigaction(SIGILL, &before_, nullptr); }

std::size_t amx_emulator::products() { return product_count; }

} // namespace ingot::test

#endif
