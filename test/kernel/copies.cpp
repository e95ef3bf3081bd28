#include "targets/gpu/pipeline.hpp"
#include "test/kernel/test_kernel.hpp"

namespace ingot::test {
namespace {

using namespace kernel;

constexpr int threads = 128;

double element(int i) { return 1 + (i * 7 % 97); }

struct copy_case {
    element_type type;
    int lanes;
    /// Of the source, the shared array and the result.
    int sizes[3];
    int length;
};

/// Copies from an offset of 32 elements to one of 16 in shared memory, which holds -1, and all of that back out.
void check_bounds(const place& where, const copy_case& test) {
    INFO(test.type, " in pieces of ", test.lanes, ", length ", test.length);
    const auto [source, room, result] = test.sizes;
    test_kernel k(where, threads);
    gpu::copier copies(where.chip, k);
    const buffer in = k.input(test.type, tabulate(source, element));
    const buffer staged = k.shared(test.type, room);
    const value minus_one = k.loaded(test.type, {-1});
    k.loop(k.thread(), room, threads, [&](const value& i) { staged.store(i, minus_one); });
    k.barrier();
    copies.load({staged, k.number(16), k.number(room)}, {in, k.number(32), k.number(source)}, test.length, test.lanes);
    copies.commit();
    copies.wait(0);
    k.barrier();
    // The output goes on past the bound that the copy is given.
    copies.store({k.output(test.type, result + 20), k.number(0), k.number(result)},
                 {staged, k.number(0), k.number(room)}, 800, test.lanes);
    CHECK(k.run() == tabulate(result + 20, [&](int i) -> double {
              if (i >= result)
                  return test_kernel::unwritten;
              if (i >= room)
                  return 0;
              if (i < 16 || i >= 16 + test.length)
                  return -1;
              return i + 16 < source ? element(i + 16) : 0;
          }));
}

/// Reverses each tile of a vector whose last tile is ragged, and sums the tiles.
void check_pipeline(const place& where, int stages, int count) {
    INFO(stages, " stages, ", count, " elements");
    constexpr int tile = 4 * threads;
    const int tiles = (count + tile - 1) / tile;
    test_kernel k(where, threads);
    std::vector<fused::kernel_parameter> parameters;
    fused::index_values indices(k, int32_type, parameters);
    const buffer in = k.input(float_type, tabulate(count, element));
    const buffer ring = k.shared(float_type, stages * tile);
    const value size = cast(k.number(count), int32_type);

    gpu::pipeline steps(where.chip, k, indices, stages, [&](gpu::copier& copies, const expr& step, const expr& stage) {
        copies.load({ring, indices.evaluate(stage * tile), indices.evaluate(stages * tile)},
                    {in, indices.evaluate(step * tile), size}, tile, 4);
    });
    const auto add_tile = [&](const expr& step, const expr& stage, const values& sums) -> values {
        const value mirrored = ring.load(indices.evaluate(stage * tile) + ((threads - 1 - k.thread()) * 4), 4);
        return {fma(mirrored, cast(indices.evaluate(step + 1), float_type), sums[0])};
    };
    k.output(float_type, tile).store(k.thread() * 4, steps.run(tiles, {k.zero(float_type, 4)}, add_tile)[0]);
    CHECK(k.run() == tabulate(tile, [&](int i) {
              double sum = 0;
              for (int at = ((threads - 1 - (i / 4)) * 4) + (i % 4); at < count; at += tile)
                  sum += element(at) * (1 + (at / tile)); // NOLINT(bugprone-integer-division)
              return sum;
          }));
}

place without_asynchronous_copies(place where) {
    where.chip.async_copy = false;
    where.chip.warp_copy_bytes = 0;
    return where;
}

void check_copies(const place& where) {
    for (const copy_case& test : {copy_case{half_type, 8, {301, 600, 613}, 555},
                                  {float_type, 2, {700, 333, 301}, 640},
                                  {int8_type, 4, {35, 531, 531}, 515},
                                  {double_type, 2, {20, 100, 101}, 7},
                                  {int8_type, 1, {150, 200, 200}, 130}})
        check_bounds(where, test);
    check_pipeline(where, 2, 1537);
    check_pipeline(where, 4, 3583);
    check_pipeline(where, 3, 5);
}

void check_both_ways(const std::vector<place>& places) {
    for (const place& where : places) {
        INFO(where.name());
        check_copies(where);
        if (where.chip.async_copy || where.chip.warp_copy_bytes != 0)
            check_copies(without_asynchronous_copies(where));
    }
}

TEST_CASE("copies with ragged edges give the same, asynchronous or not") { check_both_ways(all_simulated()); }

TEST_CASE("copies with ragged edges give the same on an NVIDIA card" * doctest::skip(all_on_nvidia_card().empty())) {
    check_both_ways(all_on_nvidia_card());
}

TEST_CASE("a copy is asynchronous where the chip can do that") {
    for (const place& where : all_simulated()) {
        INFO(where.name());
        test_kernel k(where, 64);
        gpu::copier copies(where.chip, k);
        const buffer staged = k.shared(float_type, 256);
        const value size = k.number(256);
        copies.load({staged, k.number(0), size}, {k.input(float_type, numbers(256, 1)), k.number(0), size}, 256, 4);
        copies.commit();
        k.barrier();
        k.output(float_type, 64).store(k.thread(), staged.load(k.thread()));
        if (where.chip.async_copy || where.chip.warp_copy_bytes != 0)
            CHECK_FAILS(k.run(), "was not waited for");
        else
            CHECK(k.run() == numbers(64, 1));
    }
}

TEST_CASE("a warp's copy lands in the order of its lanes, from the first lane's offset on") {
    const place where = simulated("gfx942");
    test_kernel k(where, 128);
    const buffer staged = k.shared(float_type, 256);
    const buffer in = k.input(float_type, tabulate(128, element));
    const value t = k.thread();
    SUBCASE("whatever the other lanes ask for") {
        k.hardware().copy_for_warp(staged, t * 2, in.at(t), 4, {});
        k.hardware().wait_copies(k, 0);
        k.barrier();
        k.output(float_type, 128).store(t, staged.load((t / 64 * 64) + t));
        CHECK(k.run() == tabulate(128, element));
    }
    SUBCASE("and needs a barrier even after the thread's own access") {
        staged.store(t, k.zero(float_type));
        k.hardware().copy_for_warp(staged, t, in.at(t), 4, {});
        CHECK_FAILS(k.run(), "no barrier");
    }
    SUBCASE("only gfx950 moves 16 bytes") {
        CHECK_FAILS(k.hardware().copy_for_warp(staged, t, in, 16, {}), "which gfx942 does not have");
    }
}

TEST_CASE("a copy or a pipeline that cannot be made is refused") {
    const place where = simulated("sm_80");
    test_kernel k(where, 32);
    gpu::copier copies(where.chip, k);
    const value size = k.number(64);
    const gpu::copy_end global = {k.input(float_type, numbers(64)), size, size};
    const gpu::copy_end shared = {k.shared(float_type, 64), size, size};
    CHECK_FAILS(copies.load(global, shared, 64, 4), "from global to shared memory");
    CHECK_FAILS(copies.load(shared, global, 64, 3), "in pieces of 12 bytes");
    CHECK_FAILS(copies.store({global.data.as(half_type), size, size}, shared, 64, 4), "cannot turn float into half");
    std::vector<fused::kernel_parameter> parameters;
    fused::index_values indices(k, int32_type, parameters);
    CHECK_FAILS(gpu::pipeline(where.chip, k, indices, 1, {}), "at least 2 stages");
}

} // namespace
} // namespace ingot::test
