// Compiled programs whose launches run side by side. The simulator runs the latest launch that the edges allow.
#include "src/runtime/runtime.hpp"
#include "src/runtime/session/branches.hpp"
#include "targets/codegen/host/lower.hpp"
#include "targets/gpu/backend.hpp"
#include "targets/sim/chips.hpp"

#include <ingot/text.hpp>
#include <ingot/verify.hpp>

#include <doctest/doctest.h>

#include <algorithm>

namespace {

using namespace ingot;

/// Two blocks, each of three chains of softmaxes that meet in a concat.
program towers(int rows) {
    std::string text = to_text("in0 = @param \"x\" : float[", rows, ", 16]\n");
    for (int block = 0; block < 2; ++block) {
        std::string ends;
        for (int tower = 0; tower < 3; ++tower) {
            const auto name = [&](int step) { return to_text("t", block, "_", tower, "_", step); };
            const std::array starts = {"sin", "cos", "tanh"};
            text += to_text(name(0), " = ", starts.at(tower), "(in", block, ")\n");
            for (int step = 1; step <= 7 + tower; ++step)
                text += to_text(name(step), " = logsoftmax{axis=", (step + tower) % 2, "}(", name(step - 1), ")\n");
            ends += to_text(tower == 0 ? "" : ", ", name(7 + tower));
        }
        text += to_text("in", block + 1, " = concat{axis=1}(", ends, ")\n");
    }
    return parse_text(text + "@return(in2)");
}

runtime::host_program lowered(const program& p) {
    const program fused = p.optimize(make_target("sim:sm_90a"));
    runtime::host_program host =
        codegen::lower(*fused.get_main_module(), *gpu::make_backend(sim::describe_chip("sm_90a")), {});
    host.family = "sim";
    host.chip = "sm_90a";
    return host;
}

/// The launches that follow another than the one before them.
std::size_t count_jumps(const runtime::host_program& host) {
    const runtime::loaded_program loaded(host, runtime::get_device("sim", 0));
    const std::uint32_t fault = 0;
    const runtime::call_plan plan = plan_call(loaded, {}, &fault);
    const std::vector<runtime::node_edges> edges =
        plan_branches(host, std::get<runtime::stretch>(plan.steps.front()), plan.sizes);
    std::size_t jumps = 0;
    for (std::size_t i = 1; i < edges.size(); ++i)
        jumps += edges[i].previous != i - 1 ? 1 : 0;
    return jumps;
}

void check_results(const program& p, const executable& exe) {
    const parameter_map inputs = generate_inputs(p).values;
    session s = exe.create_session();
    const std::vector<argument> first = s.run(inputs);
    const verify_report report = compare_with_ref(p, inputs, first);
    CHECK_MESSAGE(report.passed(), to_text(report));
    for (int call = 0; call < 3; ++call)
        CHECK(s.run(inputs).at(0).to_vector<float>() == first.at(0).to_vector<float>());
}

TEST_CASE("small towers get scratch memory of their own, and run side by side") {
    const program p = towers(8);
    const runtime::host_program host = lowered(p);
    CHECK(count_jumps(host) >= 4);
    check_results(p, runtime::make_executable(host));
}

TEST_CASE("small towers run side by side on a card" * doctest::skip(runtime::probe_gpu("cuda").chip.empty())) {
    const program p = towers(8);
    check_results(p, p.compile(make_target("cuda")));
}

TEST_CASE("large towers stay a chain") {
    const program p = towers(1 << 16);
    CHECK(count_jumps(lowered(p)) == 0);
}

} // namespace
