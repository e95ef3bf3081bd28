#include "targets/cuda/chips.hpp"
#include "targets/hip/chips.hpp"
#include "targets/kernel/compile.hpp"
#include "test/kernel/test_kernel.hpp"
#include <ingot/kernel_math.hpp>

#include <future>

namespace ingot::test {
namespace {

using namespace kernel;

int occurrences(const std::string& text, std::string_view part) {
    int count = 0;
    for (std::size_t at = text.find(part); at != std::string::npos; at = text.find(part, at + 1))
        ++count;
    return count;
}

/// Moves 16 bytes a thread from global to shared memory and back, twice, the second time 4096 bytes further on.
compiled_kernel staged_copy(const gpu::chip& chip, element_type type) {
    function f(chip.machine, "staged_copy");
    f.set_threads(128);
    const buffer in = f.add_buffer_parameter(type, false);
    const buffer out = f.add_buffer_parameter(type, true);
    const value start = cast(f.add_integer_parameter(), int32_type);
    const int lanes = 16 / static_cast<int>(size_of(type));
    const buffer staged = f.shared(type, 512 * lanes);
    const value t = chip.hardware->thread_index(f);
    for (const int step : {0, 256})
        staged.store((t + step) * lanes, in.load(start + ((t + step) * lanes), lanes, {16}), {16});
    chip.hardware->barrier(f);
    for (const int step : {0, 256})
        out.store(start + ((t + step) * lanes), staged.load(((t ^ 1) + step) * lanes, lanes, {16}), {16});
    return compile(f, true);
}

/// A loop of matrix instructions whose operands are carried from one turn to the next.
compiled_kernel pipelined_product(const gpu::chip& chip, const gpu::matrix_instruction& instruction) {
    function f(chip.machine, "product");
    f.set_threads(chip.warp_size);
    const buffer in = f.add_buffer_parameter(instruction.operand, false);
    const value t = chip.hardware->thread_index(f);
    const auto step = [&](const value& i, const values& now) -> values {
        const value a = slice(now[1], 0, instruction.a.elements());
        const value b = slice(now[1], 16, instruction.b.elements());
        return {chip.hardware->multiply_accumulate(instruction, a, b, now[0]), in.load((i + t) * 32, 32, {16, i < t})};
    };
    const values first = {f.zero(is_float(instruction.operand) ? compute_type(instruction.operand) : int32_type,
                                 instruction.c.elements()),
                          in.load(t * 32, 32, {16})};
    const value sums = f.loop(0, cast(f.add_integer_parameter(), int32_type), 1, first, step)[0];
    f.add_buffer_parameter(sums.type(), true).store(t * sums.lanes(), sums, {16});
    return compile(f, true);
}

TEST_CASE("PTX moves 16 bytes in one instruction, with constant offsets in the address") {
    for (const element_type type : {int8_type, fp8e4m3fn_type, half_type, bf16_type, float_type, int64_type}) {
        const std::string ptx = staged_copy(cuda::describe_chip("sm_80"), type).code;
        INFO(ptx);
        for (const char* instruction : {"ld.global.nc.v", "st.shared.v", "ld.shared.v", "st.global.v"})
            CHECK(occurrences(ptx, instruction) == 2);
        CHECK(occurrences(ptx, "+4096]") == 4);
        // The only addresses with 64 bits are the four in global memory.
        CHECK(occurrences(ptx, "[%rd") == 4);
        CHECK(occurrences(ptx, ".reqntid 128") == 1);
        CHECK(occurrences(ptx, ".extern .shared .align 128") == 1);
    }
}

TEST_CASE("each NVIDIA chip gets its oldest PTX, and the operands of mma stay packed") {
    const std::map<std::string, std::string> versions = {{"sm_70", "6.5"},  {"sm_75", "6.5"},  {"sm_80", "7.5"},
                                                         {"sm_86", "7.5"},  {"sm_87", "7.5"},  {"sm_89", "7.8"},
                                                         {"sm_90a", "8.1"}, {"sm_100", "8.6"}, {"sm_120", "8.7"}};
    for (const std::string& name : cuda::chip_names()) {
        const gpu::chip chip = cuda::describe_chip(name);
        for (const gpu::matrix_instruction& instruction : chip.matrix_instructions) {
            const std::string ptx = pipelined_product(chip, instruction).code;
            INFO(ptx);
            const bool is_fp8 = is_float(instruction.operand) && size_of(instruction.operand) == 1;
            const std::string version = std::max<std::string>(versions.at(name), is_fp8 ? "8.4" : "");
            CHECK(occurrences(ptx, to_text(".version ", version, "\n.target ", name, "\n")) == 1);
            CHECK(occurrences(ptx, to_text("mma.sync.aligned.m", name == "sm_70" ? 8 : instruction.m, "n8k",
                                           instruction.k)) == 1);
            CHECK(occurrences(ptx, ".b16") == 0);
            CHECK(occurrences(ptx, "prmt") == 0);
        }
    }
}

TEST_CASE("sm_89 converts FP8, with the version of PTX that has that") {
    function f(cuda::describe_chip("sm_89").machine, "narrow");
    const buffer in = f.add_buffer_parameter(float_type, false);
    f.add_buffer_parameter(fp8e4m3fn_type, true).store(0, convert(in.load(0, 2), fp8e4m3fn_type));
    const std::string ptx = compile(f).code;
    CHECK(occurrences(ptx, "cvt.rn.satfinite.e4m3x2.f32") == 1);
    CHECK(occurrences(ptx, ".version 8.1") == 1);
}

TEST_CASE("max is one instruction from sm_80 on") {
    function f(cuda::describe_chip("sm_80").machine, "larger");
    const buffer data = f.add_buffer_parameter(float_type, true);
    data.store(0, max(data.load(0), data.load(1)));
    const std::string ptx = compile(f).code;
    CHECK(occurrences(ptx, "max.NaN.f32") == 1);
    CHECK(occurrences(ptx, "selp") == 0);
}

TEST_CASE("each AMD chip gets its matrix instruction") {
    for (const std::string& name : hip::chip_names()) {
        const gpu::chip chip = hip::describe_chip(name);
        for (const gpu::matrix_instruction& instruction : chip.matrix_instructions) {
            const std::string assembly = pipelined_product(chip, instruction).assembly;
            INFO(assembly);
            CHECK(occurrences(assembly, to_text(chip.warp_size == 64 ? "v_mfma_" : "v_wmma_",
                                                is_float(instruction.operand) ? 'f' : 'i',
                                                instruction.operand == double_type ? 64 : 32, "_", instruction.m, "x",
                                                instruction.n, "x", instruction.k)) == 1);
            CHECK(occurrences(assembly, "v_perm_b32") == 0);
        }
    }
}

TEST_CASE("an AMD barrier first waits for the stores to shared memory") {
    for (const std::string& name : hip::chip_names()) {
        const std::string assembly = staged_copy(hip::describe_chip(name), half_type).assembly;
        INFO(assembly);
        CHECK(occurrences(assembly, "\tds_") == 4);
        const std::size_t barrier = assembly.find("s_barrier");
        const std::size_t store = assembly.rfind("\tds_", barrier);
        const std::string between = assembly.substr(store, barrier - store);
        CHECK(occurrences(between, "lgkmcnt(0)") + occurrences(between, "dscnt 0x0") == 1);
    }
}

TEST_CASE("kernels compile on several threads at once, to the same bytes") {
    const auto both = [] {
        std::string code;
        for (int i = 0; i < 3; ++i)
            code += staged_copy(hip::describe_chip("gfx942"), half_type).code +
                    staged_copy(cuda::describe_chip("sm_80"), half_type).code;
        return code;
    };
    const std::string alone = both();
    std::vector<std::future<std::string>> together;
    for (int i = 0; i < 4; ++i)
        together.push_back(std::async(std::launch::async, both));
    for (std::future<std::string>& code : together)
        CHECK((code.get() == alone));
}

} // namespace
} // namespace ingot::test
