#include "src/onnx/files.hpp"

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

const mapped_file& external_files::open(const std::string& location) {
    if (!model_path_)
        fail("its data is in the file '", location, "'; give the model's path in place of its bytes");
    if (const auto found = opened_.find(location); found != opened_.end())
        return found->second;
    return opened_[location] = in_context(to_text("external data '", location, "'"),
                                          [&] { return map_file(external_path(*model_path_, location)); });
}

} // namespace ingot::onnx
