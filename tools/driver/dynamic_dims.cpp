#include "dynamic_dims.hpp"

#include <ingot/error.hpp>

#include <nlohmann/json.hpp>

namespace ingot::driver {
namespace {

using nlohmann::json;

/// The notation is JSON whose keys need no quotes.
std::string with_quoted_keys(const std::string& notation) {
    std::string text;
    bool in_key = false;
    for (const unsigned char c : notation) {
        if (c == '"')
            continue;
        if (const bool is_letter = std::isalpha(c) != 0; std::exchange(in_key, is_letter) != is_letter)
            text += '"';
        text += static_cast<char>(c);
    }
    return text;
}

bool is_range(const json& dim) {
    const auto has_size = [&](const char* key) { return dim.contains(key) && dim[key].is_number_unsigned(); };
    return has_size("min") && has_size("max") && dim.size() == (dim.contains("optimals") ? 3 : 2);
}

} // namespace

bool is_range_notation(std::string_view word) { return word.starts_with('{') || word.starts_with('['); }

std::string ends_of_ranges(const std::string& flag, const std::string& notation) {
    const json parsed = json::parse(with_quoted_keys(notation), nullptr, false);
    std::string ends;
    for (const json& dim : parsed.is_array() ? parsed : json::array({parsed})) {
        if (!dim.is_number_unsigned() && !is_range(dim))
            fail(flag, " takes ranges such as '{min:1, max:8}' or '[{min:1, max:8}, 3]', not '", notation, "'");
        ends += to_text(ends.empty() ? "" : " ", (dim.is_object() ? dim["min"] : dim).dump(), ' ',
                        (dim.is_object() ? dim["max"] : dim).dump());
    }
    return ends;
}

} // namespace ingot::driver
