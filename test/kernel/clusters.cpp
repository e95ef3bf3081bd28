#include "targets/cuda/chips.hpp"
#include "targets/kernel/compile.hpp"
#include "test/kernel/test_kernel.hpp"

namespace ingot::test {
namespace {

using namespace kernel;

TEST_CASE("PTX names its cluster's size, and stores to a peer asynchronously") {
    const gpu::chip chip = cuda::describe_chip("sm_90a");
    const gpu::primitives& hardware = *chip.hardware;
    function f(chip.machine, "exchange");
    f.set_threads(32);
    f.set_cluster(16);
    const buffer mbarrier = f.shared(int64_type, 1);
    const buffer slots = f.shared(float_type, 32);
    const value t = hardware.thread_index(f);
    f.when(t == 0, [&] {
        hardware.init_mbarrier(mbarrier, 1);
        hardware.publish_mbarriers(f);
        hardware.expect_bytes(mbarrier, 128);
    });
    hardware.cluster_arrive(f);
    hardware.cluster_wait(f);
    const buffer mine = slots.at(hardware.block_index(f) % 16 * 2);
    f.when(t < 16, [&] { hardware.store_to_peer(mine, splat(cast(t, float_type), 2), mbarrier, t); });
    hardware.wait_mbarrier(mbarrier, f.zero(int32_type));
    f.add_buffer_parameter(float_type, true).store(t, slots.load(t));

    const std::string ptx = compile(f).code;
    CHECK(ptx.find(".reqnctapercluster 16, 1, 1") != std::string::npos);
    CHECK(ptx.find("st.async") < ptx.find("mbarrier.try_wait"));
    CHECK(ptx.find("mbarrier.try_wait") < ptx.find("ld.shared"));
}

/// Two blocks of one warp. In an exchange, thread 0 of each stores its block's index to the other.
struct planted_cluster : test_kernel {
    planted_cluster() : test_kernel(simulated("sm_90a"), 32) { set_cluster(2); }

    buffer mbarriers = shared(int64_type, 2);
    buffer slots = shared(int32_type, 2);
    buffer out = output(int32_type, 64);
    value t = thread();
    value rank = hardware().block_index(*this);

    void initialize(bool publishes = true) {
        when(t == 0, [&] {
            for (const int set : {0, 1})
                hardware().init_mbarrier(mbarriers.at(set), 1);
            if (publishes)
                hardware().publish_mbarriers(*this);
        });
        meet();
    }
    void meet() {
        hardware().cluster_arrive(*this);
        hardware().cluster_wait(*this);
    }
    void expect(int set, int bytes = 4) {
        when(t == 0, [&] { hardware().expect_bytes(mbarriers.at(set), bytes); });
    }
    void send(int set) {
        when(t == 0, [&] { hardware().store_to_peer(slots.at(set), rank, mbarriers.at(set), rank ^ 1); });
    }
    void wait(int set, int parity = 0) { hardware().wait_mbarrier(mbarriers.at(set), integer(int32_type, parity)); }
    void read(int set) { out.store((rank * 32) + t, slots.load(set) + out.load((rank * 32) + t)); }
    void exchange(int set, int parity = 0) {
        expect(set);
        send(set);
        wait(set, parity);
        read(set);
    }
};

TEST_CASE_FIXTURE(planted_cluster, "a slot may be used again only once its reads are ordered before the store") {
    initialize();
    exchange(0);
    SUBCASE("by a shuffle and another exchange") {
        hardware().shuffle_xor(t, 1);
        exchange(1);
        exchange(0, 1);
        CHECK(run(2) == tabulate(64, [](int i) { return unwritten + (i < 32 ? 3 : 0); }));
    }
    SUBCASE("by a barrier and another exchange") {
        barrier();
        exchange(1);
        exchange(0, 1);
        CHECK_NOTHROW(run(2));
    }
    SUBCASE("a read after the shuffle is not") {
        hardware().shuffle_xor(t, 1);
        when(t == 5, [&] { out.store(rank, slots.load(number(0))); });
        exchange(1);
        barrier();
        exchange(0, 1);
        CHECK_FAILS(run(2), "a race: thread 5 there may still be reading it");
    }
    SUBCASE("the sender cannot know that the last store has landed") {
        barrier();
        exchange(0, 1);
        CHECK_FAILS(run(2), "a race: thread 0 of rank");
    }
}

TEST_CASE_FIXTURE(planted_cluster, "an mbarrier that is not initialised is caught") {
    SUBCASE("at all") { meet(); }
    SUBCASE("as far as a peer can know") { initialize(false); }
    send(0);
    wait(0);
    CHECK_FAILS(run(2), "which is not initialised, or not published to this thread");
}

TEST_CASE_FIXTURE(planted_cluster, "a store to a block that has finished is caught, whichever runs first") {
    initialize();
    int sender = 0;
    SUBCASE("from rank 0") { sender = 0; }
    SUBCASE("from rank 1") { sender = 1; }
    when(rank == sender, [&] { send(0); });
    CHECK_FAILS(run(2), "which has finished");
}

TEST_CASE_FIXTURE(planted_cluster, "misuse of what a peer stores is caught") {
    initialize();
    SUBCASE("a read before the wait") {
        expect(0);
        send(0);
        meet();
        read(0);
        CHECK_FAILS(run(2), "was not waited for");
    }
    SUBCASE("a read after another thread's wait") {
        expect(0);
        send(0);
        when(t == 0, [&] { wait(0); });
        meet();
        read(0);
        CHECK_FAILS(run(2), "was not waited for");
    }
    SUBCASE("a store over what the block itself wrote") {
        slots.store(0, t, {.mask = t == 1});
        meet();
        exchange(0);
        CHECK_FAILS(run(2), "a race: it knows of no barrier there");
    }
    SUBCASE("more bytes than were expected") {
        expect(0, 2);
        exchange(1);
        send(0);
        wait(0);
        CHECK_FAILS(run(2), "gets more arrivals or bytes than it expects");
    }
    SUBCASE("a plain store to an mbarrier") {
        mbarriers.store(1, zero(int64_type), {.mask = t == 0});
        CHECK_FAILS(run(2), "where an mbarrier lies");
    }
    SUBCASE("a peer outside the cluster") {
        hardware().store_to_peer(slots, t, mbarriers, integer(int32_type, 2));
        CHECK_FAILS(run(2), "names the block of rank 2, but its cluster has 2");
    }
}

TEST_CASE_FIXTURE(planted_cluster, "a deadlock is caught") {
    initialize();
    SUBCASE("bytes that never come") {
        expect(0, 12);
        send(0);
        wait(0);
        CHECK_FAILS(run(2), "in block 0, thread 0 uses the mbarrier at address 0 of the block of rank 0, a deadlock: "
                            "phase 0 lacks 0 arrivals and 8 bytes");
    }
    SUBCASE("a block that does not arrive") {
        when(rank == 1, [&] { meet(); });
        CHECK_FAILS(run(2), "a deadlock: only 32 of 64 threads arrive");
    }
}

TEST_CASE_FIXTURE(planted_cluster, "a cluster that the chip or the grid cannot hold is caught") {
    SUBCASE("too large") {
        set_cluster(32);
        CHECK_FAILS(run(32), "32 blocks in a cluster, beyond the chip's limit of 16");
    }
    SUBCASE("no divisor of the grid") { CHECK_FAILS(run(3), "3 blocks in clusters of 2"); }
}

TEST_CASE("a chip without clusters refuses their primitives") {
    for (const char* name : {"sm_89", "gfx942"}) {
        test_kernel k(simulated(name), 64);
        CHECK_FAILS(k.hardware().cluster_arrive(k), "uses clusters, which");
    }
}

} // namespace
} // namespace ingot::test
