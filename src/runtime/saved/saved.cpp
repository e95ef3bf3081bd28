#include "src/base/pages.hpp"
#include "src/base/stack.hpp"
#include "src/runtime/device/cpu/parallel.hpp"
#include "src/runtime/runtime.hpp"
#include "src/runtime/saved/program.hpp"

#include <ingot/error.hpp>
#include <ingot/warning.hpp>

namespace ingot {
namespace {

const runtime::host_program& saved_program(const executable& exe) {
    const runtime::host_program* program = runtime::program_of(exe);
    if (!exe.constant_inputs().empty())
        fail("this executable is compiled at each call for the values of the inputs ", exe.constant_inputs(),
             ", so it cannot be saved; fix them with input_values, or --input-value");
    if (program == nullptr)
        fail("an executable for ", exe.target_name(), " has no code to save; compile for cpu or a GPU");
    for (const runtime::kernel_binary& binary : program->binaries)
        if (binary.host)
            fail("this executable calls the host function ", binary.entry,
                 ", which a file cannot hold; give that op a generator or device code");
    return *program;
}

saved::file_image image_of(const runtime::host_program& program) {
    saved::file_contents contents = saved::encode(program);
    return {std::move(contents.header), contents.blobs, contents.version};
}

argument read_whole(const byte_source& source) {
    constexpr std::size_t block = std::size_t{4} << 20U;
    const argument copy = allocate_pages(source.size);
    runtime::parallel_ranges(
        static_cast<std::int64_t>((source.size + block - 1) / block), [&](std::size_t begin, std::size_t end) {
            const std::size_t offset = begin * block;
            source.read(offset, {copy.data() + offset, std::min(end * block, source.size) - offset});
        });
    return copy;
}

executable load_from(const std::string& name, const std::function<argument()>& read, const load_options& options) {
    runtime::host_program program;
    try {
        const argument file = read();
        const std::string_view bytes(file.data(), file.get_shape().bytes());
        program = with_large_stack([&] { return saved::decode(saved::open_container(bytes), file.owner()); });
    } catch (const out_of_memory&) {
        throw;
    } catch (const error& reason) {
        throw file_error(to_text(name, ": ", reason.what()));
    }
    if (!program.defect.empty())
        warn(name + ": " + program.defect);
    return runtime::make_executable(std::move(program)).on_device(options.device);
}

} // namespace

void executable::save(const std::string& path) const {
    expect_not_a_source(path, sources_);
    const saved::file_image image = image_of(saved_program(*this));
    try {
        replace_file(path, image.pieces(), durability::on_disk);
    } catch (const error& reason) {
        throw file_error(to_text(path, ": ", reason.what()));
    }
}

std::string executable::to_bytes() const {
    const saved::file_image image = image_of(saved_program(*this));
    std::size_t size = 0;
    for (const std::string_view piece : image.pieces())
        size += piece.size();
    std::string bytes;
    bytes.reserve(size);
    for (const std::string_view piece : image.pieces())
        bytes += piece;
    return bytes;
}

executable load(const std::string& path, const load_options& options) {
    return load_from(path, [&] { return read_whole(byte_source{input_file(path)}); }, options);
}

executable load_buffer(std::string_view bytes, const load_options& options) {
    return load_from("the executable's bytes", [&] { return read_whole(byte_source{bytes}); }, options);
}

} // namespace ingot
