#include "files.hpp"

#include <ingot/error.hpp>

#include <algorithm>
#include <array>
#include <filesystem>
#include <fstream>

namespace ingot::driver {
namespace {

std::string last_system_error() { return std::generic_category().message(errno); }

std::string safe_stem(std::string_view name) {
    constexpr std::size_t longest = 200;
    std::string stem(name.substr(0, longest));
    std::ranges::replace_if(stem, [](unsigned char c) { return std::isalnum(c) == 0 && c != '.' && c != '-'; }, '_');
    return stem.empty() || stem[0] == '.' || stem[0] == '-' ? '_' + stem : stem;
}

} // namespace

std::string read_file(const std::string& path, std::size_t most) {
    std::ifstream file(path, std::ios::binary);
    std::string contents;
    std::array<char, 1U << 16U> block{};
    while (file && contents.size() < most) {
        file.read(block.data(), static_cast<std::streamsize>(std::min(block.size(), most - contents.size())));
        contents.append(block.data(), file.gcount());
    }
    if (!file.is_open() || file.bad())
        fail("cannot read '", path, "': ", last_system_error());
    return contents;
}

std::vector<source_file>& files_read() {
    static std::vector<source_file> files;
    return files;
}

void write_file(const std::string& path, std::string_view contents) {
    expect_not_a_source(path, files_read());
    std::ofstream file(path, std::ios::binary);
    file << contents;
    file.close();
    if (!file)
        fail("cannot write '", path, "': ", last_system_error());
}

bool is_regular_file(const std::string& path) {
    std::error_code ignored;
    return std::filesystem::is_regular_file(path, ignored);
}

bool is_file_or_pipe(const std::string& path) {
    std::error_code ignored;
    return std::filesystem::exists(path, ignored) && !std::filesystem::is_directory(path, ignored);
}

std::vector<std::string> list_folder(const std::string& path, std::string_view prefix) {
    std::error_code problem;
    std::vector<std::string> paths;
    for (const auto& entry : std::filesystem::directory_iterator(path, problem)) {
        if (entry.path().filename().string().starts_with(prefix))
            paths.push_back(entry.path());
    }
    if (problem)
        fail("cannot read the folder '", path, "': ", problem.message());
    std::ranges::sort(paths);
    return paths;
}

output_folder::output_folder(std::string path) : path_(std::move(path)) {
    std::error_code problem;
    std::filesystem::create_directories(path_, problem);
    if (problem)
        fail("cannot create the folder '", path_, "': ", problem.message());
}

std::string output_folder::reserve(std::string_view name, std::string_view extension) {
    const std::string stem = safe_stem(name);
    std::string file = to_text(stem, extension);
    for (int copy = 2; !taken_.insert(file).second; ++copy)
        file = to_text(stem, '_', copy, extension);
    std::string path = std::filesystem::path(path_) / file;
    expect_not_a_source(path, files_read());
    return path;
}

std::string output_folder::write(std::string_view name, std::string_view extension, std::string_view contents) {
    std::string path = reserve(name, extension);
    write_file(path, contents);
    return path;
}

} // namespace ingot::driver
