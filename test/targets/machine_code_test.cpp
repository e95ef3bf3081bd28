#include "targets/gpu/report/amd_assembly.hpp"
#include "targets/gpu/report/kernel_report.hpp"
#include "targets/gpu/report/ptx.hpp"
#include "targets/hip/chips.hpp"

#include <ingot/builder.hpp>
#include <ingot/error.hpp>
#include <ingot/generate.hpp>
#include <ingot/machine_code.hpp>
#include <ingot/text.hpp>

#include <doctest/doctest.h>

namespace ingot {
namespace {

TEST_CASE("the main loop of AMD's assembly is the one with matrix instructions, and each kind is counted") {
    const gpu::amd_kernel kernel = gpu::parse_amd_assembly(R"(
        .amdgcn_target "amdgcn-amd-amdhsa--gfx942"
    .LBB0_1:
        v_mov_b32_e32 v0, 0
        s_cbranch_scc1 .LBB0_1
    .LBB0_2:
        v_mfma_f32_16x16x16_f16 v[0:3], v[4:5], v[6:7], v[0:3]
        s_waitcnt vmcnt(0)
        ds_write_b128 v9, v[12:15]
        v_mfma_f32_16x16x16_f16 v[0:3], v[4:5], v[6:7], v[0:3]
        buffer_load_dwordx4 v[12:15], v8, s[0:3], 0 offen
        global_load_dword v16, v8, s[0:1]
        scratch_store_dword off, v17, off
        ds_read_u16 v4, v9
        ds_read_b64 v[6:7], v9
        v_accvgpr_read_b32 v1, a1
        buffer_inv sc0
        s_cbranch_scc1 .LBB0_2
        s_endpgm)");
    const instruction_mix mix = gpu::count_amd_instructions(gpu::find_main_loop(kernel.instructions), true);
    CHECK(std::vector{mix.matrix, mix.vector, mix.scalar, mix.shared_reads, mix.shared_writes, mix.loads, mix.stores,
                      mix.waits} == std::vector{2, 1, 1, 2, 1, 2, 1, 2});
    CHECK(std::vector{mix.narrow_shared_reads, mix.narrow_loads, mix.spills, mix.accumulator_moves,
                      mix.cache_invalidations} == std::vector{1, 1, 1, 1, 1});
    // The first runs while the loads of the turn before are in flight.
    CHECK(mix.matrix_during_loads == 1);
}

TEST_CASE("the instructions of PTX are counted by kind") {
    const instruction_mix mix = gpu::count_ptx_instructions(gpu::find_main_loop(gpu::parse_ptx(R"(.entry k()
{
    .reg .b32 %r<9>;
    mov.b32 %r1, 0;
$L__BB0_1:
    cp.async.cg.shared.global [%r1], [%rd1], 16;
    ld.global.nc.v2.b32 {%r2, %r3}, [%rd1];
    ld.shared.b16 %rs1, [%r1];
    mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32
        {%r4, %r5, %r6, %r7}, {%r2, %r3}, {%r2}, {%r4, %r5, %r6, %r7};
    bar.sync 0;
    @%p1 bra $L__BB0_1;
    ret;
})")));
    CHECK(std::vector{mix.matrix, mix.vector, mix.scalar, mix.shared_reads, mix.loads, mix.waits, mix.narrow_loads,
                      mix.narrow_shared_reads} == std::vector{1, 0, 1, 1, 2, 1, 1, 1});
}

/// For a wave in which lane `t` reads 16 bytes at `offset(t)`.
double conflicts_of(const char* name, const std::function<kernel::value(const kernel::value&)>& offset) {
    const gpu::chip chip = hip::describe_chip(name);
    kernel::function f(chip.machine, "reads");
    f.set_threads(chip.warp_size);
    const kernel::buffer out = f.add_buffer_parameter(int32_type, true);
    const kernel::buffer staged = f.shared(int32_type, 8192);
    const kernel::value t = chip.hardware->thread_index(f);
    out.store(t * 4, staged.load(offset(t) / 4, 4, {16}), {16});
    return gpu::report_on(chip, {.threads = static_cast<std::uint32_t>(chip.warp_size)}, kernel::compile(f, true))
        .bank_conflicts;
}

TEST_CASE("bank conflicts follow each chip's banks and phases") {
    for (const char* chip : {"gfx942", "gfx950", "gfx1100"})
        CHECK(conflicts_of(chip, [](const kernel::value& t) { return t * 16; }) == 1);
    const auto down_a_column = [](const kernel::value& t) { return t * 256; };
    CHECK(conflicts_of("gfx942", down_a_column) == 8);
    CHECK(conflicts_of("gfx950", down_a_column) == 16);
    // Any eight neighbours are in different banks, but lanes 0 and 20 are in the same.
    const auto for_neighbours = [](const kernel::value& t) { return (t ^ (t / 16 % 2 * 4)) * 16; };
    CHECK(conflicts_of("gfx942", for_neighbours) == 2);
    CHECK(conflicts_of("gfx1201", for_neighbours) == 1);
}

/// Holds the program's one kernel with matrix instructions to the limits of docs/amd.md, on each chip that is tuned.
void check_main_loop(const std::string& text, bool is_product) {
    for (const std::string chip : {"gfx90a", "gfx942", "gfx950", "gfx1100", "gfx1201"}) {
        INFO(chip, "\n", text);
        std::vector<kernel_report> kernels = report_machine_code(parse_text(text), make_target("hip:" + chip));
        std::erase_if(kernels, [](const kernel_report& each) { return each.main_loop.matrix == 0; });
        REQUIRE(kernels.size() == 1);
        const instruction_mix& mix = kernels[0].main_loop;
        const bool is_cdna = chip.starts_with("gfx9");
        CHECK(kernels[0].has_loop);
        CHECK(kernels[0].spilled_bytes == 0);
        CHECK(kernels[0].warps_per_simd >= (is_cdna ? 2 : 4));
        CHECK(kernels[0].bank_conflicts <= 1.1);
        CHECK(mix.accumulator_moves == 0);
        CHECK(mix.cache_invalidations == 0);
        CHECK(mix.narrow_shared_reads == 0);
        CHECK(mix.narrow_loads == 0);
        CHECK(2 * mix.matrix_during_loads.value() >= mix.matrix);
        if (is_product)
            CHECK(mix.others() <= mix.matrix * (is_cdna ? 1.5 : 3));
    }
}

TEST_CASE("AMD's main loop of a large product is lean, whichever way the weights lie") {
    check_main_loop(R"(x = @param "x" : half[4096, 4096]  w = @param "w" : half[4096, 4096]
                       t = transpose{permutation=[1, 0]}(w)  y = dot(x, t))",
                    true);
    check_main_loop(R"(x = @param "x" : bf16[8192, 2048]  w = @param "w" : bf16[2048, 8192]  y = dot(x, w))", true);
    // Tiles of 256 by 256 would leave the last wave of blocks half empty.
    check_main_loop(R"(x = @param "x" : bf16[8192, 768]  w = @param "w" : bf16[768, 3072]  y = dot(x, w))", true);
    // K ends within a step.
    check_main_loop(R"(x = @param "x" : bf16[5000, 1000]  w = @param "w" : bf16[1000, 5000]  y = dot(x, w))", true);
}

/// The assembly of a program's kernels.
std::string assembly_of(const program& p, const std::string& chip) {
    std::string all;
    compile_options options;
    options.emit = [&](const std::string&, std::string_view form, std::string_view text) {
        all += form == "asm" ? text : "";
    };
    static_cast<void>(p.compile(make_target("hip:" + chip), options));
    return all;
}

TEST_CASE("CDNA's waves take turns in a large tile, and gfx950 leaves a stage in flight where three fit") {
    const program p =
        parse_text(R"(x = @param "x" : half[65536, 1024]  w = @param "w" : half[1024, 128]  y = dot(x, w))");
    const std::string assembly = assembly_of(p, "gfx950");
    CHECK(assembly.find("s_waitcnt vmcnt(6) lgkmcnt(0)") != std::string::npos);
    CHECK(assembly.find("s_setprio") != std::string::npos);
    CHECK(assembly_of(p, "gfx942").find("s_setprio") != std::string::npos);
    CHECK(assembly_of(p, "gfx908").find("s_setprio") == std::string::npos);
}

TEST_CASE("32x32 MFMA is chosen where decoding the weights takes longer than the products") {
    const auto product_by = [](element_type stored) {
        program p;
        module& m = *p.get_main_module();
        builder b{m};
        instruction_ref weights = b.constant(generate_literal(shape{stored, {1024, 512}}, 1));
        if (stored != half_type)
            weights = b.add(make_op("dequantizelinear", {{"block", {128}}}), weights,
                            b.constant(generate_literal(shape{half_type, {1024, 4}}, 2)));
        b.add(make_op("dot"), m.add_parameter("x", shape{half_type, {512, 512}}), b.transpose(weights, {1, 0}));
        return p;
    };
    for (const char* chip : {"gfx942", "gfx950"}) {
        CHECK(assembly_of(product_by(int8_type), chip).find("v_mfma_f32_32x32x") != std::string::npos);
        CHECK(assembly_of(product_by(half_type), chip).find("v_mfma_f32_32x32x") == std::string::npos);
    }
}

/// Holds each kernel to what docs/amd.md says of those that are bound by memory.
void check_streaming(const std::string& text, bool has_whole_vectors = true) {
    for (const std::string chip : {"gfx906", "gfx942", "gfx1100", "gfx1201"}) {
        INFO(chip, "\n", text);
        for (const kernel_report& kernel : report_machine_code(parse_text(text), make_target("hip:" + chip))) {
            CHECK(kernel.spilled_bytes == 0);
            CHECK(kernel.shared_bytes <= hip::describe_chip(chip).shared_bytes);
            CHECK((kernel.main_loop.narrow_loads == 0 || !has_whole_vectors));
            CHECK((kernel.warps_per_simd >= 2 || !has_whole_vectors));
        }
    }
}

TEST_CASE("AMD's GEMV, maps and reductions load whole vectors, and fit the chip") {
    for (const char* type : {"half", "float"})
        for (const int columns : {4096, 32000})
            check_streaming(to_text(R"(x = @param "x" : )", type, R"([1, 4096]  w = @param "w" : )", type, "[4096, ",
                                    columns, "]  y = dot(x, w)"));
    check_streaming(R"(x = @param "x" : half[1, 4096]  w = @param "w" : half[4096, 4096]
                       t = transpose{permutation=[1, 0]}(w)  y = dot(x, t))");
    check_streaming(R"(a = @param "a" : bf16[8192, 4096]  b = @param "b" : bf16[8192, 4096]  y = add(a, b))");
    check_streaming(R"(a = @param "a" : half[1024, 32768]  y = softmax{axis=1}(a))");
    for (const int rows : {4, 16})
        check_streaming(to_text(R"(x = @param "x" : half[)", rows, R"(, 4096]  a = @param "a" : half[4096, 4096]
                                   b = @param "b" : half[4096, 4096]  g = dot(x, a)  u = dot(x, b)  s = sigmoid(g)
                                   y = mul(s, u))"),
                        false);
}

TEST_CASE("AMD's main loop of a convolution is lean") {
    check_main_loop(R"(x = @param "x" : half[64, 28, 28, 128]  w = @param "w" : half[128, 3, 3, 128]
                       a = transpose{permutation=[0, 3, 1, 2]}(x)  b = transpose{permutation=[0, 3, 1, 2]}(w)
                       c = convolution{padding=[1, 1]}(a, b)  y = transpose{permutation=[0, 2, 3, 1]}(c))",
                    false);
}

TEST_CASE("AMD's main loop of attention is lean") {
    for (const int depth : {64, 128}) {
        const std::string shape = to_text(" : half[128, 2048, ", depth, "]\n");
        check_main_loop(to_text(R"(q = @param "q")", shape, R"(k = @param "k")", shape, R"(v = @param "v")", shape,
                                "t = transpose{permutation=[0, 2, 1]}(k)  s = dot(q, t)  p = softmax{axis=2}(s)\n"
                                "y = dot(p, v)"),
                        false);
    }
}

TEST_CASE("only a GPU has machine code to report on") {
    const program p = parse_text(R"(x = @param "x" : float[4]  y = neg(x))");
    for (const char* name : {"cpu", "ref", "sim:gfx942"})
        CHECK_THROWS_WITH_AS(report_machine_code(p, make_target(name)), doctest::Contains("name a chip"), error);
}

} // namespace
} // namespace ingot
