#include "test/machine_code/amd_waits.hpp"

#include <ingot/error.hpp>

#include <doctest/doctest.h>

#include <algorithm>

namespace ingot::test {
namespace {

/// The findings, one in a line. Instructions are separated by a slash.
std::string findings_for(std::string_view chip, std::string code) {
    std::ranges::replace(code, '/', '\n');
    std::string all;
    for (const std::string& finding :
         check_amd_waits(to_text(".amdgcn_target \"amdgcn-amd-amdhsa--", chip, "\"\n", code, "\ns_endpgm")))
        all += finding + "\n";
    return all;
}

/// `code` has a # for a count, which is small enough at `enough` and no more at one above it.
void check_count(std::string_view chip, const std::string& code, int enough, const char* fault = "uses a register") {
    INFO(code);
    const auto with = [&](int count) { return std::string{code}.replace(code.find('#'), 1, to_text(count)); };
    CHECK(findings_for(chip, with(enough)).empty());
    CHECK(findings_for(chip, with(enough + 1)).find(fault) != std::string::npos);
}

TEST_CASE("AMD waits: a load to LDS does not count as an access to LDS") {
    check_count("gfx942",
                "ds_read_b64 v[42:43], v9 / global_load_lds_dword v[0:1], off / global_load_lds_dword v[2:3], off /"
                "s_waitcnt lgkmcnt(#) / v_mfma_f32_16x16x16_f16 a[0:3], v[42:43], v[44:45], a[0:3]",
                0);
    check_count("gfx942",
                "ds_read_b64 v[42:43], v9 / ds_write_b32 v9, v8 / s_waitcnt lgkmcnt(#) / v_mov_b32 v1, -|v43|", 1);
}

TEST_CASE("AMD waits: an atomic that returns a value counts as a load") {
    check_count("gfx942",
                "global_atomic_cmpswap v2, v[0:1], v[2:3], off sc0 / global_atomic_add v[0:1], v4, off /"
                "s_waitcnt vmcnt(#) / v_mov_b32 v1, v2",
                1);
    check_count("gfx1100",
                "global_atomic_cmpswap_b32 v2, v[0:1], v[2:3], off glc / global_atomic_add_u32 v[0:1], v4, off /"
                "s_waitcnt vmcnt(#) / v_mov_b32 v1, v2",
                0);
}

TEST_CASE("AMD waits: a load to LDS has no offset, and is complete before the barrier that shows it to others") {
    CHECK(findings_for("gfx90a", "global_load_dword v[0:1], off offset:64 lds").find("moves its place") !=
          std::string::npos);
    check_count("gfx950",
                "buffer_load_dwordx4 v1, s[4:7], 0 offen lds / s_waitcnt vmcnt(#) / s_barrier / ds_read_b32 v0, v2", 0,
                "reads LDS");
    CHECK(findings_for("gfx950", "buffer_load_dword v1, s[4:7], 0 offen lds / ds_read_b32 v0, v2").empty());
    check_count("gfx1100", "ds_store_b32 v0, v1 / s_waitcnt lgkmcnt(#) / s_barrier", 0, "lets other waves go on");
}

TEST_CASE("AMD waits: in a declared ring, a load to LDS crosses only that many barriers") {
    const std::string load = "buffer_load_dwordx4 v1, s[4:7], 0 offen lds /";
    const auto ring = [](int barriers, const std::string& loads) {
        return to_text(".LBB0_1: /", loads, "ds_read_b32 v0, v2 / s_waitcnt vmcnt(#) lgkmcnt(0) / s_barrier /",
                       "s_cbranch_scc1 .LBB0_1 / ; sched_group_barrier mask(0x00000000) size(", barriers,
                       ") SyncID(0)");
    };
    check_count("gfx950", ring(1, load + load), 2, "hands over a stage");
    check_count("gfx950", ring(2, load + load), 4, "hands over a stage");
    // A wave that leaves a load out has fewer behind the one that it needs.
    check_count("gfx950", ring(1, load + "s_cbranch_execz .LBB0_2 /" + load + ".LBB0_2: /"), 1, "hands over a stage");
}

TEST_CASE("AMD waits: stores count with loads only on CDNA, and scalar loads keep no order") {
    const std::string code = "global_load_b32 v0, v[2:3], off / global_store_b32 v[2:3], v4, off / s_waitcnt vmcnt(#) /"
                             "v_add_f32 v5, v0, v0";
    check_count("gfx90a", code, 1);
    check_count("gfx1100", code, 0);
    check_count("gfx942",
                "s_load_dword s4, s[0:1], 0 / s_load_dword s5, s[0:1], 4 / s_waitcnt lgkmcnt(#) / s_mov_b32 s6, s4", 0);
    check_count("gfx942", "ds_read_b32 v0, v1 / s_load_dword s5, s[0:1], 4 / s_waitcnt lgkmcnt(#) / v_mov_b32 v0, 0",
                0);
}

TEST_CASE("AMD waits: RDNA4 has a counter for each kind") {
    const std::string loads = "global_load_b32 v0, v8, s[0:1] / ds_load_b32 v1, v8 / global_load_b32 v2, v8, s[0:1] /";
    check_count("gfx1201", loads + "s_wait_loadcnt 0x# / v_mov_b32 v3, v0", 1);
    check_count("gfx1201", loads + "s_wait_loadcnt_dscnt 0x#00 / v_add_f32 v3, v0, v1", 1);
    check_count("gfx1201", loads + "s_wait_loadcnt_dscnt 0x10# / v_add_f32 v3, v0, v1", 0);
    check_count("gfx1201", "s_load_b32 s4, s[0:1], 0 / s_wait_kmcnt 0x# / s_wait_dscnt 0x0 / v_mov_b32 v3, s4", 0);
}

TEST_CASE("AMD waits: every path counts") {
    check_count("gfx942",
                "global_load_dword v0, v[2:3], off / s_cbranch_execz .LBB0_1 / global_load_dword v1, v[2:3], off /"
                ".LBB0_1: / s_waitcnt vmcnt(#) / v_mov_b32 v4, v0",
                0);
    check_count("gfx942",
                ".LBB0_1: / s_waitcnt lgkmcnt(#) / v_mov_b32 v4, v0 / ds_read_b32 v0, v9 / ds_read_b32 v1, v9 /"
                "s_cbranch_scc1 .LBB0_1",
                1);
    CHECK(findings_for("gfx942", "ds_read_b32 v0, v9 / s_branch .LBB0_2 / v_mov_b32 v4, v0 / .LBB0_2:").empty());
}

} // namespace
} // namespace ingot::test
