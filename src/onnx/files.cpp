#include "src/onnx/files.hpp"

#include "src/onnx/context.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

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

mapped_file map_file(const std::string& path) {
    // This also refuses folders and pipes, and opening a pipe could wait for ever.
    std::error_code cause;
    const std::size_t size = fs::file_size(path, cause);
    if (cause)
        fail_to_read(cause);
    if (size == 0)
        return {};

    const int descriptor = ::open(path.c_str(), O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        fail_to_read({errno, std::generic_category()});
    void* address = ::mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    cause = {errno, std::generic_category()};
    ::close(descriptor);
    if (address == MAP_FAILED)
        fail_to_read(cause);
    return {{static_cast<const char*>(address), size},
            std::shared_ptr<void>{address, [size](void* mapping) { ::munmap(mapping, size); }}};
}

const mapped_file& external_files::open(const std::string& location) {
    if (!model_path_)
        fail("its data is in the file '", location, "'; give the model's path in place of its bytes");
    if (const auto found = opened_.find(location); found != opened_.end())
        return found->second;
    return opened_[location] = in_context(to_text("external data '", location, "'"),
                                          [&] { return map_file(external_path(*model_path_, location)); });
}

} // namespace ingot::onnx
