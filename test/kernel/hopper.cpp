#include "targets/gpu/arch/tma.hpp"
#include "targets/gpu/arch/wgmma.hpp"
#include "targets/gpu/tile/shared_tile.hpp"
#include "test/kernel/test_kernel.hpp"

#include <cmath>

namespace ingot::test {
namespace {

using namespace kernel;
using gpu::shared_layout;
using kernel::value;

/// The simulator, and the card if it has warpgroups. Both must give the same.
std::vector<place> hopper_places() {
    std::vector<place> all = all_on_nvidia_card();
    std::erase_if(all, [](const place& where) { return !where.chip.wgmma; });
    all.push_back(simulated("sm_90a"));
    return all;
}

/// Each of them is exact in every type.
double left_at(int row, int k) { return ((row * 7) + (k * 3) + (row * k / 5)) % 5; }
double right_at(int row, int k) { return ((row * 5) + k + (row * k / 3)) % 4; }

struct hopper_kernel : test_kernel {
    explicit hopper_kernel(const place& where = simulated("sm_90a"), int threads = gpu::warpgroup_threads)
        : test_kernel(where, threads) {}

    value t = thread();
    std::vector<codegen::kernel_parameter> parameters;
    codegen::index_values indices{*this, int32_type, parameters};
    expr own = indices.bind(t, threads());
    buffer mbarrier = shared(int64_type, 1);

    value word(int x) { return integer(int32_type, x); }
    buffer tile(element_type type, int count) { return shared(type, count, 1024); }
    void wait() { hardware().wait_mbarrier(mbarrier, word(0)); }

    void initialize(int arrivals) {
        when(t == 0, [&] {
            hardware().init_mbarrier(mbarrier, arrivals);
            hardware().publish_mbarriers(*this);
        });
        barrier();
        hardware().cluster_arrive(*this);
        hardware().cluster_wait(*this);
    }

    /// Starts to load `rows` by `depth`, panel by panel.
    gpu::wgmma_operand fetch(element_type type, int rows, int depth, int line_bytes, bool k_major,
                             double (*at)(int, int)) {
        const int length = k_major ? depth : rows;
        const auto layout = shared_layout::for_tma(type, k_major ? rows : depth, line_bytes / gpu::bytes_of(type));
        const buffer map =
            boxed(type, {length, layout.lines}, {layout.panel, layout.lines}, tabulate(rows * depth, [&](int i) {
                      return k_major ? at(i / length, i % length) : at(i % length, i / length);
                  }));
        const buffer start = tile(type, rows * depth);
        when(t == 0, [&] {
            tma().prefetch(map);
            hardware().expect_bytes(mbarrier, rows * depth * static_cast<int>(size_of(type)));
            for (int first = 0; first < length; first += layout.panel)
                tma().load(start.at(first * layout.lines), map, {word(first), word(0)}, mbarrier, 1);
        });
        return {start, layout.lines, line_bytes, k_major};
    }

    void write_sums(const values& sums) {
        const int n = 2 * static_cast<int>(sums.size());
        const buffer out = output(sums[0].type(), gpu::wgmma_rows * n);
        for (int i = 0; i < n / 2; ++i)
            out.store((t / 32 * 16 + t % 32 / 4 + i / 2 % 2 * 8) * n + t % 4 * 2 + (i / 4 * 8 + i % 2), sums[i]);
    }
};

struct product_case {
    element_type type = half_type;
    int n = 64;
    int line_bytes = 128;
    bool left_k_major = true;
    bool right_k_major = true;
    bool left_in_registers = false;
};

value left_fragment(hopper_kernel& k, element_type type, int first) {
    const int per_word = 4 / static_cast<int>(size_of(type));
    const int lanes = 4 * per_word;
    const numbers all = tabulate(gpu::warpgroup_threads * lanes, [&](int i) {
        const int t = i / lanes;
        const int r = i % lanes / per_word;
        return left_at((t / 32 * 16) + (t % 32 / 4) + (r % 2 * 8),
                       first + (((r / 2 * 4) + (t % 4)) * per_word) + (i % per_word));
    });
    const value words = bitcast(k.input(type, all).load(k.t * lanes, lanes), int32_type);
    return bitcast(
        concat(k.wgmma().fence(k, {extract(words, 0), extract(words, 1), extract(words, 2), extract(words, 3)})), type);
}

void check_product(const place& where, const product_case& it) {
    INFO(to_text(where.name(), " ", it.type, " n ", it.n, " lines of ", it.line_bytes, " ", it.left_k_major,
                 it.right_k_major, it.left_in_registers));
    const int step = gpu::wgmma_k_bytes / static_cast<int>(size_of(it.type));
    const int depth = 4 * step;
    hopper_kernel k(where);
    k.initialize(2);
    gpu::wgmma_operand left = k.fetch(it.type, gpu::wgmma_rows, depth, it.line_bytes, it.left_k_major, left_at);
    gpu::wgmma_operand right = k.fetch(it.type, it.n, depth, it.line_bytes, it.right_k_major, right_at);
    k.wait();
    values sums = k.wgmma().fence(k, values(it.n / 2, cast(k.t, gpu::wgmma_accumulator_type(it.type))));
    for (int first = 0; first < depth; first += step) {
        left.k = right.k = first;
        const value adds = k.integer(bool_type, first);
        sums = it.left_in_registers ? k.wgmma().multiply(left_fragment(k, it.type, first), right, sums, adds)
                                    : k.wgmma().multiply(left, right, sums, adds);
    }
    k.wgmma().commit(k);
    k.write_sums(k.wgmma().wait(k, 0, sums));
    const numbers expected = tabulate(gpu::wgmma_rows * it.n, [&](int i) {
        double sum = 0;
        for (int d = 0; d < depth; ++d)
            sum += left_at(i / it.n, d) * right_at(i % it.n, d);
        return sum;
    });
    CHECK(k.run() == expected);
}

TEST_CASE("a warpgroup multiplies what TMA brings, in every type and layout, on a card too") {
    for (const place& where : hopper_places()) {
        for (const element_type type : {bf16_type, float_type, int8_type, uint8_type, fp8e4m3fn_type, fp8e5m2_type})
            check_product(where, {.type = type, .n = 16});
        for (const element_type type : {half_type, float_type, int8_type})
            check_product(where, {.type = type, .n = 16, .left_in_registers = true});
        for (const int line_bytes : {32, 64, 128}) {
            check_product(where, {.n = 24, .line_bytes = line_bytes, .left_k_major = false});
            check_product(where, {.n = line_bytes, .line_bytes = line_bytes, .right_k_major = false});
        }
    }
}

TEST_CASE("a box is swizzled as its layout says, is filled with zeros and reaches a cluster, on a card too") {
    for (const place& where : hopper_places()) {
        for (const int line_bytes : {32, 64, 128}) {
            const auto layout = shared_layout::for_tma(int32_type, 16, line_bytes / 4);
            const int width = layout.panel;
            const int count = layout.elements();
            hopper_kernel k(where, count);
            k.set_cluster(2);
            k.initialize(1);
            const buffer map =
                k.boxed(int32_type, {12, 9, 2}, {width, 8, 1}, tabulate(216, [](int i) { return i + 1; }));
            const buffer tile = k.tile(int32_type, count);
            const value rank = k.hardware().block_index(k);
            k.when(k.t == 0, [&] {
                k.hardware().expect_bytes(k.mbarrier, 4 * count);
                k.tma().load(tile.at(rank * (count / 2)), map, {k.word(4), rank * 8 - 1, k.word(1)}, k.mbarrier, 2);
            });
            k.wait();
            k.output(int32_type, 2 * count)
                .store(rank * count + k.t, tile.load(layout.offset(k.indices, k.own / width, k.own % width)));
            k.hardware().cluster_arrive(k);
            k.hardware().cluster_wait(k);
            CHECK(k.run(2) == tabulate(2 * count, [&](int i) {
                      const int row = (i % count / width) - 1;
                      const int column = (i % width) + 4;
                      return row < 0 || row >= 9 || column >= 12 ? 0 : 109 + (12 * row) + column;
                  }));
        }
    }
}

TEST_CASE("stored matrices leave as a box that is cut at the tensor's edges, on a card too") {
    for (const place& where : hopper_places()) {
        for (const bool transposed : {false, true}) {
            hopper_kernel k(where, 32);
            const auto layout = shared_layout::for_tma(half_type, 16, 16);
            const buffer tile = k.tile(half_type, 256);
            const value x = k.input(half_type, tabulate(256, [](int i) { return i; })).load(k.t * 8, 8);
            k.tma().store_matrices(tile.at(layout.offset(k.indices, k.own % 16, k.own / 16 * 8)), x, transposed);
            k.tma().fence_async_proxy(k);
            k.hardware().sync_warp(k);
            const buffer map = k.boxed(half_type, {24, 12}, {16, 16});
            k.when(k.t == 0, [&] {
                k.tma().store(map, {k.word(8), k.word(0)}, tile);
                k.tma().commit_stores(k);
                k.tma().wait_stores(k, 0);
            });
            CHECK(k.run() == tabulate(24 * 12, [&](int i) -> double {
                      const int row = i / 24;
                      const int column = (i % 24) - 8;
                      const int place = transposed ? (column % 8 * 8) + (row % 8) : (row % 8 * 8) + (column % 8);
                      const int matrix = (row / 8) + (column / 8 * 2);
                      const int source = (place / 2 * 8) + (2 * matrix) + (place % 2);
                      return column < 0 ? test_kernel::unwritten : source;
                  }));
        }
    }
}

TEST_CASE("warpgroups of different roles hand over registers and shared memory, on a card too") {
    for (const place& where : hopper_places()) {
        hopper_kernel k(where, 3 * gpu::warpgroup_threads);
        k.initialize(gpu::warpgroup_threads);
        const buffer in = k.input(int32_type, tabulate(128, [](int i) { return 3 * i; }));
        const buffer out = k.output(int32_type, 128);
        const buffer slots = k.shared(int32_type, 256);
        const value role = k.hardware().uniform(k.t / gpu::warpgroup_threads);
        const auto produce = [&] {
            k.wgmma().release_registers(k, 40);
            k.hardware().copy_async(slots.at(k.t), in.at(k.t), 4, {});
            k.hardware().arrive_after_copies(k.mbarrier);
            k.hardware().commit_copies(k);
            k.hardware().wait_copies(k, 0);
            return values{};
        };
        k.branch(role == 0, produce, [&] {
            k.wgmma().claim_registers(k, 232);
            k.when(role == 1, [&] {
                k.wait();
                slots.store(k.t, slots.load(255 - k.t) + 1);
                k.wgmma().arrive_at_named_barrier(k.word(3), 256);
            });
            k.when(role == 2, [&] {
                k.wgmma().sync_named_barrier(k.word(3), 256);
                out.store(k.t - 256, slots.load(k.t - 128));
            });
            return values{};
        });
        CHECK(k.run() == tabulate(128, [](int i) { return (3 * (127 - i)) + 1; }));
    }
}

struct planted_product : hopper_kernel {
    planted_product() {
        initialize(1);
        operand = fetch(half_type, 64, 16, 32, true, left_at);
    }

    gpu::wgmma_operand operand;

    values start() {
        const values sums = wgmma().multiply(operand, operand, wgmma().fence(*this, values(4, zero(float_type))),
                                             integer(bool_type, 1));
        wgmma().commit(*this);
        return sums;
    }
    void overwrite() { operand.start.store(t, zero(half_type)); }
};

TEST_CASE_FIXTURE(planted_product, "misuse of wgmma is caught") {
    SUBCASE("an operand that has not arrived") {
        wgmma().wait(*this, 0, start());
        CHECK_FAILS(run(), "where a bulk copy was not waited for");
    }
    SUBCASE("a write while it reads") {
        wait();
        start();
        barrier();
        overwrite();
        CHECK_FAILS(run(), "that was not waited for still reads");
    }
    SUBCASE("a write that only this warp's wait precedes") {
        wait();
        wgmma().wait(*this, 0, start());
        when(t == 127, [&] { overwrite(); });
        CHECK_FAILS(run(), "a race: thread 0 of rank 0 read there");
    }
    SUBCASE("stores with no fence") {
        wait();
        overwrite();
        barrier();
        wgmma().wait(*this, 0, start());
        CHECK_FAILS(run(), "with no fence since thread");
    }
    SUBCASE("a wait that leaves it in flight") {
        wait();
        wgmma().wait(*this, 1, start());
        CHECK_FAILS(run(), "does not cover their product");
    }
    SUBCASE("sums that are used before the wait") {
        wait();
        write_sums(start());
        wgmma().wait(*this, 0, {});
        CHECK(std::isnan(run().front()));
    }
    SUBCASE("no wait") {
        wait();
        start();
        CHECK_FAILS(run(), "has finished without waiting for a product");
    }
    SUBCASE("no wait for the copy") { CHECK_FAILS(run(), "has finished without waiting for the mbarrier"); }
}

TEST_CASE_FIXTURE(hopper_kernel, "misuse of boxes, barriers and registers is caught") {
    initialize(1);
    const buffer place = tile(float_type, 256);
    const auto load = [&](int width, int to, int first) {
        const buffer map = boxed(float_type, {width, 8}, {8, 8}, numbers(8 * static_cast<std::size_t>(width), 1));
        when(t == 0, [&] { tma().load(place.at(to), map, {word(first), word(0)}, mbarrier, 1); });
    };
    SUBCASE("a stride that is no multiple of 16 bytes") {
        load(10, 0, 0);
        CHECK_FAILS(run(), "a tensor map that is empty, misaligned or too large");
    }
    SUBCASE("a corner that is none") {
        load(8, 0, 1);
        CHECK_FAILS(run(), "the first must be a multiple of 16 bytes");
    }
    SUBCASE("a box within a swizzle's period") {
        load(8, 32, 0);
        CHECK_FAILS(run(), "misaligned: it must be a multiple of 256");
    }
    SUBCASE("a barrier that too few reach") {
        wgmma().sync_named_barrier(word(1), 256);
        CHECK_FAILS(run(), "a deadlock: only 128 of 256 threads come");
    }
    SUBCASE("registers that nobody releases") {
        set_threads(384);
        wgmma().claim_registers(*this, 232);
        CHECK_FAILS(run(), "the others do not release enough");
    }
}

} // namespace
} // namespace ingot::test
