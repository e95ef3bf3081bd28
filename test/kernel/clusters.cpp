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

} // namespace
} // namespace ingot::test
