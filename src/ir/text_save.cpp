#include "src/base/files.hpp"

#include <ingot/error.hpp>
#include <ingot/export.hpp>

#include <array>

namespace ingot {

void save_text(const program& p, const std::string& path) {
    expect_not_a_source(path, p.source_files);
    const std::string text = to_text(p);
    try {
        replace_file(path, std::array<std::string_view, 1>{text}, durability::on_disk);
    } catch (const error& reason) {
        throw file_error(to_text("cannot write '", path, "': ", reason.what()));
    }
}

} // namespace ingot
