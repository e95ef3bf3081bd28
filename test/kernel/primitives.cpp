#include "targets/kernel/math_gates.hpp"
#include "test/kernel/test_kernel.hpp"
#include <ingot/kernel_math.hpp>

#include <cmath>

namespace ingot::test {
namespace {

using namespace kernel;

numbers counting(int count) {
    return tabulate(count, [](int i) { return i; });
}

void check_indices_and_barrier(const place& where) {
    constexpr int threads = 192;
    test_kernel k(where, threads);
    const value block = k.hardware().block_index(k);
    const buffer mailbox = k.shared(int32_type, threads);
    mailbox.store(k.thread(), (1000 * block) + k.thread());
    k.barrier();
    k.output(int32_type, 3 * threads).store((block * threads) + k.thread(), mailbox.load(threads - 1 - k.thread()));
    CHECK(k.run(3) ==
          tabulate(3 * threads, [](int i) { return (1000 * (i / threads)) + threads - 1 - (i % threads); }));
}

void check_shuffles(const place& where) {
    constexpr int threads = 128;
    const std::vector<int> masks = {1, 2, 4, 5, 8, 14, 16, where.chip.warp_size - 1};
    test_kernel k(where, threads);
    for (const int mask : masks)
        k.output(int32_type, threads).store(k.thread(), k.hardware().shuffle_xor(k.thread() * 3, mask));
    CHECK(k.run() == tabulate(8 * threads, [&](int i) { return 3 * ((i % threads) ^ masks[i / threads]); }));
}

void check_copies(const place& where) {
    if (!where.chip.async_copy)
        return;
    for (const int words : {1, 2, 4}) {
        test_kernel k(where, 32);
        const int half = 32 * words;
        const buffer in = k.input(int32_type, counting(half + (20 * words)));
        const buffer staged = k.shared(int32_type, 2 * half);
        const value mine = k.thread() * words;
        k.hardware().copy_async(staged.at(mine), in.at(mine), 4 * words, {});
        k.hardware().commit_copies(k);
        k.hardware().copy_async(staged.at(mine + half), in.at(mine + half), 4 * words, k.thread() < 20);
        k.hardware().commit_copies(k);
        const buffer out = k.output(int32_type, 2 * half);
        for (const int group : {0, 1}) {
            k.hardware().wait_copies(k, 1 - group);
            k.barrier();
            const value other = (group * half) + (31 - k.thread()) * words;
            out.store(other, staged.load(other, words));
        }
        CHECK(k.run() == tabulate(2 * half, [&](int i) { return i < half + (20 * words) ? i : 0; }));
    }
}

void check_matrix_loads(const place& where) {
    if (!where.chip.matrix_loads)
        return;
    for (const int count : {1, 2, 4}) {
        for (const bool transposed : {false, true}) {
            test_kernel k(where, 32);
            const buffer staged = k.shared(half_type, 256);
            staged.store(k.thread() * 8, k.input(half_type, counting(256)).load(k.thread() * 8, 8));
            k.barrier();
            const value held = k.hardware().load_matrices(staged.at((31 - k.thread()) * 8), count, transposed);
            k.output(half_type, 64 * count).store(k.thread() * 2 * count, held);
            CHECK(k.run() == tabulate(64 * count, [&](int i) {
                      const int lane = i / (2 * count);
                      const int matrix = i / 2 % count;
                      const int pair = (2 * (lane % 4)) + (i % 2);
                      const int row = (8 * matrix) + (transposed ? pair : lane / 4);
                      return ((31 - row) * 8) + (transposed ? lane / 4 : pair);
                  }));
        }
    }
}

/// The registers of a warp, lane after lane, that hold a matrix in a layout.
numbers distribute(const gpu::layout& layout, const std::function<double(int row, int column)>& matrix) {
    std::vector<gpu::cell> steps = layout.element;
    steps.insert(steps.end(), layout.lane.begin(), layout.lane.end());
    return tabulate(1 << steps.size(), [&](int i) {
        gpu::cell at;
        for (std::size_t bit = 0; bit < steps.size(); ++bit) {
            at.row += (i >> bit & 1) * steps[bit].row;
            at.column += (i >> bit & 1) * steps[bit].column;
        }
        return matrix(at.row, at.column);
    });
}

void check_matrix_instructions(const place& where) {
    // Small integers with no symmetry, so that sums are exact and any misplaced element shows.
    const auto c = [](int m, int n) { return (m * 16) + n; };
    for (const gpu::matrix_instruction& instruction : where.chip.matrix_instructions) {
        INFO(instruction.operand);
        const element_type sum_type = is_float(instruction.operand) ? compute_type(instruction.operand) : int32_type;
        const bool is_fp8 = sum_type == float_type && size_of(instruction.operand) == 1;
        const auto fitted = [&](int x) { return is_fp8 ? x % 9 : x + (is_signed(instruction.operand) ? 0 : 128); };
        const auto a = [&](int m, int k) { return fitted(((m * 37) + (k * k * 11) + (m * k)) % 61 - 30); };
        const auto b = [&](int n, int k) { return fitted(((n * n * 7) + (k * 29) + (n * k * 3)) % 53 - 26); };
        test_kernel k(where, where.chip.warp_size);
        const auto fragment = [&](element_type type, const gpu::layout& layout, const auto& matrix) {
            return k.input(type, distribute(layout, matrix)).load(k.thread() * layout.elements(), layout.elements());
        };
        const value sums = k.hardware().multiply_accumulate(
            instruction, fragment(instruction.operand, instruction.a, a),
            fragment(instruction.operand, instruction.b, b), fragment(sum_type, instruction.c, c));
        k.output(sum_type, instruction.m * instruction.n).store(k.thread() * sums.lanes(), sums);
        const auto product = [&](int m, int n) {
            double sum = c(m, n);
            for (int i = 0; i < instruction.k; ++i)
                sum += a(m, i) * b(n, i);
            return sum;
        };
        CHECK(k.run() == distribute(instruction.c, product));
    }
}

void check_dots(const place& where) {
    for (const element_type type : where.chip.dot_types) {
        const element_type sum_type = is_float(type) ? float_type : int32_type;
        const double first = is_signed(type) ? -100 : 200;
        const auto lanes = static_cast<int>(4 / size_of(type));
        test_kernel k(where);
        const value a = slice(k.loaded(type, {first, 2, 3, 4}), 0, lanes);
        const value b = slice(k.loaded(type, {5, first, 7, 8}), 0, lanes);
        k.output(sum_type, 1).store(0, k.hardware().dot(a, b, k.loaded(sum_type, {9})));
        CHECK(k.run() == numbers{9 + (7 * first) + (lanes == 4 ? 53 : 0)});
    }
}

/// Sums a number over the cluster five times, with two sets of slots in alternation and no barrier in between.
void check_exchanges(const place& where, int blocks, int lanes) {
    constexpr int warps = 2;
    constexpr int exchanges = 5;
    const int senders = blocks * warps;
    test_kernel k(where, 32 * warps);
    k.set_cluster(blocks);
    const gpu::primitives& hardware = k.hardware();
    const buffer mbarriers = k.shared(int64_type, 2);
    const buffer slots = k.shared(int32_type, 2 * senders * lanes);
    const value lane = k.thread() % 32;
    const value warp = (hardware.block_index(k) * warps) + (k.thread() / 32);
    k.when(k.thread() == 0, [&] {
        for (const int set : {0, 1})
            hardware.init_mbarrier(mbarriers.at(set), 1);
        hardware.publish_mbarriers(k);
    });
    hardware.cluster_arrive(k);
    hardware.cluster_wait(k);

    const buffer out = k.output(int32_type, 2 * senders * exchanges);
    k.loop(0, exchanges, 1, [&](const value& turn) {
        const buffer mbarrier = mbarriers.at(turn % 2);
        const buffer set = slots.at(turn % 2 * senders * lanes);
        k.when(k.thread() == 0, [&] { hardware.expect_bytes(mbarrier, 4 * lanes * senders); });
        const value sent = slice(concat({warp * (turn + 1), lane}), 0, lanes);
        k.when(lane < blocks, [&] { hardware.store_to_peer(set.at(warp % senders * lanes), sent, mbarrier, lane); });
        hardware.wait_mbarrier(mbarrier, turn / 2 % 2);
        const value received = set.load(lane * lanes, lanes, {.mask = lane < senders});
        value sum = lanes == 1 ? received : extract(received, 0) + (extract(received, 1) * 10000);
        for (int mask = 1; mask < 32; mask *= 2)
            sum = sum + hardware.shuffle_xor(sum, mask);
        out.store((warp * exchanges) + turn, sum, {.mask = lane == 0});
    });
    CHECK(k.run(2 * blocks) == tabulate(2 * senders * exchanges, [&](int i) {
              const int warp = i / exchanges;
              const int sum_of_warps = (warp / senders * senders * senders) + (senders * (senders - 1) / 2);
              return (sum_of_warps * ((i % exchanges) + 1)) + ((lanes - 1) * 10000 * senders * (warp / warps % blocks));
          }));
}

void check_clusters(const place& where) {
    for (int blocks = 2; blocks <= where.chip.cluster_blocks; blocks *= 2)
        for (const int lanes : {1, 2})
            check_exchanges(where, blocks, lanes);
}

void check_quick_functions(const place& where) {
    constexpr int threads = 256;
    constexpr int count = 4 * threads;
    const numbers xs = tabulate(count, [](int i) { return static_cast<float>((i - 511.5) * 0.17); });
    test_kernel k(where, threads);
    const value x = k.input(float_type, xs).load(k.thread() * 4, 4);
    k.output(float_type, count).store(k.thread() * 4, quick_exp(x));
    k.output(float_type, count).store(k.thread() * 4, quick_reciprocal(x));
    k.output(float_type, count).store(k.thread() * 4, quick_erf(x * x * x * 0x1p-17));
    const numbers results = k.run();
    for (int i = 0; i < count; ++i) {
        REQUIRE(std::abs((results[(2 * count) + i] / std::erf(std::pow(xs[i], 3) * 0x1p-17)) - 1) <= 0x1p-14);
        REQUIRE(std::abs((results[i] / std::exp(xs[i])) - 1) <= (4 + (1.25 * std::abs(xs[i]))) * 0x1p-24);
        REQUIRE(std::abs((results[count + i] * xs[i]) - 1) <= 0x1p-23);
    }

    constexpr double infinity = std::numeric_limits<double>::infinity();
    test_kernel edges(where);
    edges.output(float_type, 4).store(0, quick_exp(edges.loaded(float_type, {-infinity, -90, 0, 89})));
    edges.output(float_type, 4).store(0, quick_reciprocal(edges.loaded(float_type, {0, -1e-38, 1e38, infinity})));
    CHECK(edges.run() == numbers{0, 0, 1, infinity, infinity, -infinity, 0, 0});
}

void check_gates(const place& where) {
    constexpr int threads = 512;
    numbers xs = tabulate(threads - 4, [](int i) { return static_cast<float>((i - 250) * 0.031); });
    xs.insert(xs.end(), {1e20, -1e20, HUGE_VAL, -HUGE_VAL});
    test_kernel k(where, threads);
    const value x = k.input(float_type, xs).load(k.thread());
    k.output(float_type, threads).store(k.thread(), quick_one_plus_erf(x));
    k.output(float_type, threads).store(k.thread(), quick_one_plus_tanh(x));
    const numbers results = k.run();
    for (int i = 0; i < 2 * threads; ++i) {
        const double exact = i < threads ? std::erfc(-xs[i]) : 1 + std::tanh(xs[i - threads]);
        REQUIRE(std::abs(results[i] - exact) <= 0x1p-17 * std::max(exact, 1e-5));
    }
}

/// Each check compares with the primitive's definition, so a card and the simulator that both pass agree.
void check_primitives(const std::vector<place>& places) {
    for (const place& where : places) {
        INFO(where.name());
        check_indices_and_barrier(where);
        check_shuffles(where);
        check_copies(where);
        check_matrix_loads(where);
        check_matrix_instructions(where);
        check_dots(where);
        check_clusters(where);
        check_quick_functions(where);
        check_gates(where);
    }
}

TEST_CASE("every chip's primitives and layouts hold in the simulator") { check_primitives(all_simulated()); }

TEST_CASE("an NVIDIA card's primitives do what the simulator's do" * doctest::skip(all_on_nvidia_card().empty())) {
    check_primitives(all_on_nvidia_card());
}

} // namespace
} // namespace ingot::test
