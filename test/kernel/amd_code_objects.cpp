#include "src/compile/targets.hpp"
#include "targets/gpu/tile/mma.hpp"
#include "targets/hip/chips.hpp"
#include "test/machine_code/amd_waits.hpp"

#include <ingot/builder.hpp>
#include <ingot/program.hpp>

#include <doctest/doctest.h>
#include <elf.h>
#include <nlohmann/json.hpp>

#include <cstring>
#include <sstream>

// With no AMD card to run them on, these tests read the code objects that the generators make.
namespace ingot::test {
namespace {

using json = nlohmann::json;

template <class T>
T read_at(const std::string& image, std::size_t offset) {
    REQUIRE(offset + sizeof(T) <= image.size());
    T x;
    std::memcpy(&x, image.data() + offset, sizeof(T));
    return x;
}

/// What a code object tells the HIP runtime: a MessagePack map in its one note.
json metadata_of(const std::string& image) {
    constexpr int code_object_version_5 = 3;
    const auto header = read_at<Elf64_Ehdr>(image, 0);
    CHECK(header.e_machine == EM_AMDGPU);
    CHECK(header.e_type == ET_DYN);
    CHECK(header.e_ident[EI_ABIVERSION] == code_object_version_5);
    for (std::size_t i = 0; i < header.e_phnum; ++i) {
        const auto segment = read_at<Elf64_Phdr>(image, header.e_phoff + (i * header.e_phentsize));
        if (segment.p_type != PT_NOTE)
            continue;
        const auto note = read_at<Elf64_Nhdr>(image, segment.p_offset);
        const std::size_t padded_name = (note.n_namesz + 3) / 4 * 4;
        return json::from_msgpack(image.substr(segment.p_offset + sizeof(note) + padded_name, note.n_descsz));
    }
    FAIL("the code object has no note");
    return {};
}

void check_resources(const json& kernel, const runtime::kernel_binary& binary, const gpu::chip& chip) {
    CHECK(kernel.at(".name") == binary.entry);
    CHECK(kernel.at(".wavefront_size") == chip.warp_size);
    CHECK(kernel.at(".max_flat_workgroup_size") == binary.threads);
    CHECK(kernel.at(".private_segment_fixed_size") == 0);
    CHECK(kernel.at(".uses_dynamic_stack") == false);
    CHECK(kernel.at(".vgpr_spill_count") == 0);
    CHECK(kernel.at(".group_segment_fixed_size") == 0);
    CHECK(binary.shared_bytes <= chip.shared_bytes);

    // A block's waves share four SIMDs.
    const int waves_on_one_simd = (static_cast<int>(binary.threads) + (4 * chip.warp_size) - 1) / (4 * chip.warp_size);
    CHECK(kernel.at(".vgpr_count").get<int>() * waves_on_one_simd <= chip.each.registers);
}

void check_arguments(const json& kernel, const std::vector<runtime::kernel_argument>& passed) {
    const json& expected = kernel.at(".args");
    REQUIRE(expected.size() == passed.size());
    CHECK(kernel.at(".kernarg_segment_size") == 8 * passed.size());
    for (std::size_t i = 0; i < passed.size(); ++i) {
        CHECK(expected[i].at(".offset") == 8 * i);
        CHECK(expected[i].at(".size") == 8);
        CHECK(expected[i].at(".value_kind") ==
              (std::holds_alternative<expr>(passed[i]) ? "by_value" : "global_buffer"));
    }
}

void check_code_objects(const runtime::host_program& host, const gpu::chip& chip) {
    std::vector<json> kernels;
    for (const runtime::kernel_binary& binary : host.binaries) {
        INFO(binary.entry);
        const json metadata = metadata_of(binary.code);
        CHECK(metadata.at("amdhsa.target") == "amdgcn-amd-amdhsa--" + chip.name);
        REQUIRE(metadata.at("amdhsa.kernels").size() == 1);
        check_resources(kernels.emplace_back(metadata.at("amdhsa.kernels")[0]), binary, chip);
    }
    for (const runtime::host_step& step : host.steps)
        if (const auto* launch = std::get_if<runtime::launch_step>(&step))
            for (const runtime::launch_variant& variant : launch->variants)
                check_arguments(kernels.at(variant.binary), variant.arguments);
    REQUIRE(host.strided_copy);
    CHECK(kernels.at(*host.strided_copy).at(".args").size() == 4 + (2 * runtime::host_program::strided_copy_rank));
}

/// Compiles a program, checks each of its kernels, and gives the assembly of all.
std::string checked_assembly(const program& p, const std::string& chip) {
    const target t = make_target("hip:" + chip);
    std::string assembly;
    compile_options options;
    options.emit = [&](const std::string&, std::string_view form, std::string_view text) {
        if (form != "asm")
            return;
        assembly += text;
        const std::vector<std::string> findings = check_amd_waits(text);
        CHECK_MESSAGE(findings.empty(), to_text(findings));
    };
    check_code_objects(codegen::lower(*p.optimize(t).get_main_module(), *backend_for(t), options),
                       hip::describe_chip(chip));
    return assembly;
}

/// One of each instruction set.
constexpr std::array chips{"gfx906", "gfx90a", "gfx942", "gfx950", "gfx1030", "gfx1100", "gfx1201"};

/// Checks what `build` makes. It uses a chip's matrix instruction for the type `multiplied`, and no other.
void check_program(std::optional<element_type> multiplied,
                   const std::function<instruction_ref(builder&, module&)>& build) {
    program p;
    module& m = *p.get_main_module();
    builder b(m);
    m.add_return({build(b, m)});
    for (const std::string name : chips) {
        INFO(name);
        const gpu::chip chip = hip::describe_chip(name);
        const char* instruction = chip.warp_size == 64 ? "v_mfma_f" : "v_wmma_f32";
        const bool uses_matrix_cores = multiplied && gpu::find_matrix_instruction(chip, *multiplied) != nullptr;
        CHECK((checked_assembly(p, name).find(instruction) != std::string::npos) == uses_matrix_cores);
    }
}

instruction_ref parameter(module& m, const std::string& name, element_type type, std::vector<expr> dims) {
    return m.add_parameter(name, shape(type, std::move(dims)));
}

void check_dense_layer(element_type type, const expr& rows) {
    check_program(type, [&](builder& b, module& m) {
        const auto product =
            b.add(make_op("dot"), parameter(m, "x", type, {rows, 1024}), parameter(m, "w", type, {1024, 4096}));
        return b.add(make_op(type == double_type ? "relu" : "erf"),
                     b.elementwise("add", {product, parameter(m, "bias", type, {4096})}));
    });
}

TEST_CASE("AMD code objects: matrix products") {
    check_dense_layer(half_type, expr::symbol("rows"));
    check_dense_layer(bf16_type, 4096);
    check_dense_layer(float_type, 4096);
    check_dense_layer(double_type, 37);
    for (const auto& [type, m, k, n] : {std::tuple{half_type, 4096, 4096, 4096}, {float_type, 37, 50, 41}})
        check_program(type, [&](builder& b, module& into) {
            return b.add(make_op("dot"), parameter(into, "x", type, {m, k}), parameter(into, "w", type, {k, n}));
        });
}

TEST_CASE("AMD code objects: products that are thin, ragged or shallow") {
    for (const auto& [m, k, n] : {std::array{5, 4096, 512}, {250, 1002, 1030}, {2048, 24, 2048}})
        check_program(half_type, [&](builder& b, module& into) {
            return b.add(make_op("dot"), parameter(into, "x", half_type, {m, k}),
                         parameter(into, "w", half_type, {k, n}));
        });
}

TEST_CASE("AMD code objects: convolution") {
    check_program(half_type, [](builder& b, module& m) {
        return b.add(make_op("convolution", {{"padding", {1, 1}}}), parameter(m, "x", half_type, {8, 64, 56, 56}),
                     parameter(m, "w", half_type, {128, 64, 3, 3}));
    });
}

std::vector<std::string> instructions_with(const std::string& assembly, std::string_view start, std::string_view part) {
    std::vector<std::string> found;
    std::istringstream lines(assembly);
    for (std::string line; std::getline(lines, line);)
        if (line.starts_with(to_text("\t", start)) && line.find(part) != std::string::npos)
            found.push_back(line);
    return found;
}

void check_loads_to_lds(const std::string& assembly, const gpu::chip& chip) {
    const std::vector<std::string> loads = instructions_with(assembly, "buffer_load", "lds");
    CHECK(instructions_with(assembly, "global_load", "lds").empty());
    REQUIRE(loads.empty() == (chip.lds_load_bytes < 16));
    if (loads.empty())
        return;
    for (const std::string& load : loads)
        CHECK(load.find("dwordx4") != std::string::npos);

    // Products run while loads are in flight: LLVM has added no wait for them to those at the barriers.
    bool has_waited = false;
    for (const std::string& line : instructions_with(assembly, "", "")) {
        has_waited =
            (has_waited || line.find("vmcnt") != std::string::npos) && line.find("s_barrier") == std::string::npos;
        CHECK_MESSAGE(!(has_waited && (line.starts_with("\tv_mfma") || line.starts_with("\tds_read"))), line);
    }
}

TEST_CASE("AMD code objects: operands go straight to LDS where that takes 16 bytes") {
    program p;
    module& m = *p.get_main_module();
    builder b(m);
    SUBCASE("of a product") {
        m.add_return({b.add(make_op("dot"), parameter(m, "x", half_type, {4096, 1024}),
                            parameter(m, "w", half_type, {1024, 4096}))});
    }
    SUBCASE("of a convolution with padding") {
        const auto image =
            b.add(make_op("transpose", {{"permutation", {0, 3, 1, 2}}}), parameter(m, "x", half_type, {8, 56, 56, 64}));
        const auto filters =
            b.add(make_op("transpose", {{"permutation", {0, 3, 1, 2}}}), parameter(m, "w", half_type, {128, 3, 3, 64}));
        m.add_return({b.add(make_op("transpose", {{"permutation", {0, 2, 3, 1}}}),
                            b.add(make_op("convolution", {{"padding", {1, 1}}}), image, filters))});
    }
    for (const std::string name : chips) {
        INFO(name);
        check_loads_to_lds(checked_assembly(p, name), hip::describe_chip(name));
    }
}

TEST_CASE("AMD code objects: reductions") {
    for (const expr& length : {expr(32768), expr::symbol("length")})
        check_program({}, [&](builder& b, module& m) {
            return b.add(make_op("softmax", {{"axis", 1}}), parameter(m, "x", half_type, {512, length}));
        });
}

TEST_CASE("AMD code objects: a map with a gather and a sine") {
    check_program({}, [](builder& b, module& m) {
        const auto rows = b.add(make_op("gather", {{"axis", 0}}), parameter(m, "table", float_type, {1000, 384}),
                                parameter(m, "ids", int64_type, {expr::symbol("tokens")}));
        return b.add(make_op("sin"), rows);
    });
}

} // namespace
} // namespace ingot::test
