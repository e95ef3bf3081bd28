#include "test/kernel/test_kernel.hpp"

namespace ingot::test {
namespace {

using namespace kernel;

double element(int i) { return 1 + (i * 7 % 97); }

TEST_CASE("a load to LDS lands in the order of its lanes, from the first lane's offset on") {
    const place where = simulated("gfx942");
    test_kernel k(where, 128);
    const buffer staged = k.shared(float_type, 256);
    const buffer in = k.input(float_type, tabulate(128, element));
    const value t = k.thread();
    SUBCASE("whatever the other lanes ask for, with zeros where it is not valid") {
        k.hardware().load_to_lds(staged, t * 2, in, t, 4, t != 5);
        k.hardware().wait_copies(k, 0);
        k.barrier();
        k.output(float_type, 128).store(t, staged.load((t / 64 * 64) + t));
        CHECK(k.run() == tabulate(128, [](int i) { return i == 5 ? 0 : element(i); }));
    }
    SUBCASE("and needs a barrier even after the thread's own access") {
        staged.store(t, k.zero(float_type));
        k.hardware().load_to_lds(staged, t, in, t, 4, {});
        CHECK_FAILS(k.run(), "no barrier");
    }
    SUBCASE("only gfx950 moves 16 bytes") {
        CHECK_FAILS(k.hardware().load_to_lds(staged, t, in, t, 16, {}), "which gfx942 does not have");
    }
}

TEST_CASE("a vote tells every lane of one lane in its own warp") {
    for (const place& where : all_simulated()) {
        INFO(where.name());
        test_kernel k(where, 128);
        k.output(int32_type, 128).store(k.thread(), cast(k.hardware().any_lane(k.thread() == 127), int32_type));
        CHECK(k.run() == tabulate(128, [&](int i) { return i >= 128 - where.chip.warp_size ? 1 : 0; }));
    }
}

TEST_CASE("a barrier of the warp orders its own lanes' accesses, and no others") {
    for (const place& where : all_simulated()) {
        INFO(where.name());
        const auto read_from = [&](int distance) {
            test_kernel k(where, 128);
            const buffer slots = k.shared(int32_type, 128);
            slots.store(k.thread(), k.thread());
            k.hardware().sync_warp(k);
            k.output(int32_type, 128).store(k.thread(), slots.load(k.thread() % distance));
            return k.run();
        };
        CHECK_FAILS(read_from(64), "a race");

        test_kernel k(where, 128);
        const buffer slots = k.shared(int32_type, 128);
        value x = k.thread();
        for (const int mask : {1, 2}) {
            k.hardware().sync_warp(k);
            slots.store(k.thread(), x);
            k.hardware().sync_warp(k);
            x = slots.load(k.thread() ^ mask);
        }
        k.output(int32_type, 128).store(k.thread(), x);
        CHECK(k.run() == tabulate(128, [](int i) { return i ^ 3; }));
    }
}

} // namespace
} // namespace ingot::test
