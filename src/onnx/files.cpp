#include "src/onnx/files.hpp"

#include "src/base/pages.hpp"
#include "src/onnx/context.hpp"

#include <algorithm>
#include <filesystem>

namespace ingot::onnx {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void fail_to_read(const std::error_code& cause) { fail("cannot read the file: ", cause.message()); }

fs::path resolved(const fs::path& path) {
    std::error_code cause;
    fs::path result = fs::canonical(path, cause);
    if (cause)
        fail_to_read(cause);
    return result;
}

bool lies_in(const fs::path& file, const fs::path& folder) {
    return std::ranges::mismatch(folder, file).in1 == folder.end();
}

fs::path external_path(const fs::path& model, const fs::path& location) {
    const fs::path folder = resolved(fs::absolute(model).parent_path());
    if (location.is_relative() && std::ranges::find(location, fs::path{".."}) == location.end()) {
        // In a Hugging Face cache, the model and its data are both links into one folder of blobs.
        fs::path file = resolved(folder / location);
        if (lies_in(file, folder) || file.parent_path() == resolved(model).parent_path())
            return file;
    }
    fail("the path leaves the model's folder; keep external data in or below it");
}

} // namespace

void external_files::add_tensor(const std::string& location, std::weak_ptr<std::function<literal()>> decode) {
    locations_.insert(location);
    tensors_.push_back(std::move(decode));
}

argument external_files::parts_read::get(const input_file& file, std::size_t offset, std::size_t length) {
    if (const auto found = parts.find({offset, length}); found != parts.end())
        return found->second;
    // Tensors that overlap share one copy of the file, so that they cannot ask for many times its size.
    if (length < file.size() && bytes + length > file.size()) {
        const argument whole = get(file, 0, file.size());
        return {shape{uint8_type, std::vector{length}}, whole.data() + offset, whole.owner()};
    }
    const argument part = allocate_pages(length);
    file.read(offset, {part.data(), length});
    bytes += length;
    return parts[{offset, length}] = part;
}

argument external_files::read(const std::string& location, std::size_t offset, std::size_t length) {
    if (!model_path_)
        fail("its data is in the file '", location, "'; give the model's path in place of its bytes");
    const std::string context = to_text("external data '", location, "'");
    const std::string path = in_context(context, [&] { return external_path(*model_path_, location); });
    // A model may have more files than a process may keep open.
    const input_file file = in_context(context, [&] { return input_file(path); });
    if (offset > file.size() || length > file.size() - offset)
        fail("it takes ", length, " bytes from offset ", offset, ", but '", location, "' has only ", file.size(),
             "; export or download that file again");
    return in_context(context, [&] {
        parts_read& known = files_.try_emplace(path, parts_read{file.version()}).first->second;
        file.expect_version(known.version);
        return known.get(file, offset, length);
    });
}

std::vector<source_file> external_files::finish() {
    for (const auto& tensor : std::exchange(tensors_, {})) {
        try {
            if (const auto decode = tensor.lock())
                (*decode)();
        } catch (const out_of_memory&) {
            throw;
        } catch (const error&) { // NOLINT(bugprone-empty-catch): the tensor throws it again if a node needs it.
        }
    }
    // The versions stay, so that a tensor that failed never comes from a later file.
    for (auto& [path, known] : files_)
        known.parts.clear();
    std::vector<source_file> sources{source_file(model_path_.value())};
    for (const std::string& location : locations_)
        sources.emplace_back(fs::path(*model_path_).parent_path() / location);
    return sources;
}

} // namespace ingot::onnx
