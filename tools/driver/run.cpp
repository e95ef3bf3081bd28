#include "commands.hpp"
#include "files.hpp"
#include "model.hpp"
#include "npy.hpp"

namespace ingot::driver {
namespace {

std::vector<std::string> first_elements(const argument& tensor) {
    constexpr std::size_t most = 6;
    const element_type type = tensor.get_shape().type();
    std::vector<std::string> texts;
    for (std::size_t i = 0; i < std::min(tensor.get_shape().elements(), most); ++i) {
        const char* element = tensor.data() + i * size_of(type);
        const std::int64_t whole = read_integer(type, element);
        if (is_float(type))
            texts.push_back(to_text(read_real(type, element)));
        else
            texts.push_back(is_signed(type) ? to_text(whole) : to_text(static_cast<std::uint64_t>(whole)));
    }
    return texts;
}

} // namespace

report run_command(const options& given) {
    report r;
    const auto [exe, inputs] = prepare_call(given, r);
    const std::vector<argument> results = exe.eval(inputs);

    std::optional<output_folder> folder;
    if (!given.output_dir.empty())
        folder.emplace(given.output_dir);
    table outputs{"outputs", tensor_columns("output", {{"file", folder ? "file" : ""}, {"first", "first elements"}})};
    // No file is written until all paths have been checked.
    std::vector<std::pair<std::string, argument>> files;
    const auto add = [&](const std::string& name, const argument& result) {
        const argument tensor = result.contiguous();
        const std::string file = folder ? folder->reserve(name, ".npy") : "";
        if (folder)
            files.emplace_back(file, tensor);
        outputs.rows.push_back(tensor_cells(name, tensor.get_shape(), {file, first_elements(tensor)}));
    };
    for (std::size_t i = 0; i < results.size(); ++i) {
        const std::string& name = exe.outputs()[i].name;
        if (results[i].is_sequence()) {
            for (std::size_t k = 0; k < results[i].items().size(); ++k)
                add(to_text(name, '.', k), results[i].items()[k]);
        } else if (!results[i].is_none()) {
            add(name, results[i]);
        }
    }
    for (const auto& [path, tensor] : files)
        write_file(path, encode_npy(tensor));
    r.tables.insert(r.tables.begin(), outputs);
    return r;
}

} // namespace ingot::driver
