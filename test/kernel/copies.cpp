#include "test/kernel/test_kernel.hpp"

namespace ingot::test {
namespace {

using namespace kernel;

double element(int i) { return 1 + (i * 7 % 97); }

TEST_CASE("a load to LDS lands in the order of its lanes, from the wave's place on") {
    const place where = simulated("gfx942");
    test_kernel k(where, 128);
    const buffer staged = k.shared(float_type, 256);
    const buffer in = k.input(float_type, tabulate(128, element));
    const value t = k.thread();
    SUBCASE("with zeros where it is not valid") {
        k.hardware().load_to_lds(staged.at(t / 64 * 128), in, t % 64, t / 64 * 64, 4, t != 5);
        k.hardware().wait_copies(k, 0);
        k.barrier();
        k.output(float_type, 128).store(t, staged.load((t / 64 * 64) + t));
        CHECK(k.run() == tabulate(128, [](int i) { return i == 5 ? 0 : element(i); }));
    }
    SUBCASE("and needs a barrier even after the thread's own access") {
        staged.store(t, k.zero(float_type));
        k.hardware().load_to_lds(staged.at(t / 64 * 64), in, t, k.zero(int32_type), 4, {});
        CHECK_FAILS(k.run(), "no barrier");
    }
    SUBCASE("only gfx950 moves 16 bytes") {
        CHECK_FAILS(k.hardware().load_to_lds(staged, in, t, k.zero(int32_type), 16, {}), "which gfx942 does not have");
    }
}

TEST_CASE("a partial wait leaves the newest loads to LDS in flight") {
    // The count has two fields, of which the second begins at 16.
    constexpr int loads = 20;
    const auto read_after = [](std::optional<int> pending, int load) {
        test_kernel k(simulated("gfx950"), 64);
        const buffer staged = k.shared(float_type, 64 * loads);
        const buffer in = k.input(float_type, tabulate(64 * loads, element));
        for (int i = 0; i < loads; ++i)
            k.hardware().load_to_lds(staged.at(64 * i), in, k.thread(), k.integer(int32_type, 64 * i), 4, {});
        k.hardware().wait_for_lds(k, pending);
        k.hardware().bare_barrier(k);
        k.output(float_type, 64).store(k.thread(), staged.load((64 * load) + 63 - k.thread()));
        return k.run();
    };
    for (const int pending : {1, 17}) {
        const int last = loads - 1 - pending;
        CHECK(read_after(pending, last) == tabulate(64, [&](int i) { return element((64 * last) + 63 - i); }));
        CHECK_FAILS(read_after(pending, last + 1), "not waited for");
    }
    CHECK_FAILS(read_after(std::nullopt, 0), "not waited for");
    CHECK_FAILS(read_after(63, 0), "from 0 to 62");
    test_kernel k(simulated("gfx908"), 64);
    CHECK_FAILS(k.hardware().bare_barrier(k), "which gfx908 does not have");
}

TEST_CASE("waves that take turns meet at different barriers, but each as a whole and as often") {
    const auto hand_over = [](int first_reader, bool sets_priority, bool catches_up) {
        test_kernel k(simulated("gfx942"), 128);
        const buffer slots = k.shared(int32_type, 64);
        const buffer out = k.output(int32_type, 64);
        const value t = k.thread();
        if (sets_priority)
            k.hardware().set_priority(k, 1);
        k.when(t >= first_reader, [&] { k.hardware().bare_barrier(k); });
        k.when(t < 64, [&] { slots.store(t, t * 3); });
        k.when(t >= 64, [&] { out.store(t - 64, slots.load(t - 64)); });
        k.hardware().wait_for_lds(k, std::nullopt);
        k.hardware().bare_barrier(k);
        if (catches_up)
            k.when(t < first_reader, [&] { k.hardware().bare_barrier(k); });
        return k.run();
    };
    CHECK(hand_over(64, true, true) == tabulate(64, [](int i) { return 3 * i; }));
    CHECK_FAILS(hand_over(64, false, true), "waits at another place");
    CHECK_FAILS(hand_over(32, true, true), "waits at another place");
    CHECK_FAILS(hand_over(64, true, false), "has finished");
}

TEST_CASE("a buffer load adds both offsets, and reads nothing where it is not valid") {
    for (const char* chip : {"gfx906", "gfx1030"}) {
        for (const int lanes : {1, 2, 4}) {
            test_kernel k(simulated(chip), 64);
            const buffer in = k.input(float_type, tabulate(8 + (60 * lanes), element));
            const value t = k.thread();
            const value x = k.hardware().load_from_buffer(in, t * lanes, k.integer(int32_type, 8), lanes, t < 60);
            k.output(float_type, 64 * lanes).store(t * lanes, x);
            CHECK(k.run() == tabulate(64 * lanes, [&](int i) { return i < 60 * lanes ? element(8 + i) : 0; }));
        }
    }
}

TEST_CASE("a transposing read gives each of 16 lanes a column of their 4 rows") {
    test_kernel k(simulated("gfx950"), 64);
    const buffer staged = k.shared(half_type, 256);
    const value first = k.thread() * 4;
    staged.store(first, k.input(half_type, tabulate(256, [](int i) { return i; })).load(first, 4));
    k.barrier();
    k.output(half_type, 256).store(first, k.hardware().load_transposed(staged.at(first)));
    CHECK(k.run() == tabulate(256, [](int i) { return (i / 64 * 64) + (i % 4 * 16) + (i / 4 % 16); }));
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
