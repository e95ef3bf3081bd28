#include "size_flags.hpp"

#include <ingot/error.hpp>

namespace ingot::driver {
namespace {

bool is_whole_number(std::string_view text) {
    text.remove_prefix(text.starts_with('-') ? 1 : 0);
    return !text.empty() && text.find_first_not_of("0123456789") == std::string_view::npos;
}

/// `count` is how many numbers there must be, if that is fixed.
std::pair<std::string, std::vector<std::int64_t>> split_group(const std::string& group, std::string_view usage,
                                                              std::optional<std::size_t> count, bool any_sign = false) {
    const std::size_t name_at = group.find('@', 1);
    if (!group.starts_with('@') || name_at == std::string::npos)
        fail("write it as ", usage);
    const std::string name = group.substr(name_at + 1);
    std::istringstream numbers(group.substr(1, name_at - 1));
    std::vector<std::int64_t> sizes;
    for (std::int64_t size = 0; !numbers.eof() && name_at > 1; sizes.push_back(size)) {
        if (!(numbers >> size) || (!any_sign && (size < 0 || size > expr::largest_size)))
            fail("the sizes for '", name, "' must be from 0 to ", expr::largest_size);
    }
    if (count && sizes.size() != *count)
        fail("write the sizes for '", name, "' as ", usage);
    return {name, sizes};
}

void add_once(auto& map, const std::string& name, const auto& content) {
    if (!map.emplace(name, content).second)
        fail("sizes for '", name, "' are given more than once");
}

} // namespace

std::vector<std::string> join_size_groups(std::span<const char* const> arguments) {
    std::vector<std::string> joined;
    for (std::size_t i = 0; i < arguments.size();) {
        const std::string word = arguments[i++];
        const auto at_name = [&] { return i < arguments.size() && arguments[i][0] == '@'; };
        if ((word != "--input-dim" && word != "--dim-param" && word != "--dim-range" && word != "--input-value") ||
            !at_name()) {
            joined.push_back(word);
            continue;
        }
        while (at_name()) {
            const std::string name = arguments[i++];
            std::string numbers;
            for (; i < arguments.size() && is_whole_number(arguments[i]); ++i)
                numbers += to_text(numbers.empty() ? "" : " ", arguments[i]);
            joined.push_back(to_text(word, "=@", numbers, name));
        }
    }
    return joined;
}

void add_input_dim(options& given, const std::string& group) {
    const auto [name, sizes] = split_group(group, "--input-dim @NAME SIZE...", std::nullopt);
    add_once(given.input_dims, name, sizes);
}

void add_input_value(options& given, const std::string& group) {
    const auto [name, values] = split_group(group, "--input-value @NAME INTEGER...", std::nullopt, true);
    add_once(given.input_values, name, values);
}

void add_dim_param(options& given, const std::string& group) {
    const auto [name, sizes] = split_group(group, "--dim-param @NAME SIZE", 1);
    add_once(given.dim_params, name, interval{sizes[0], sizes[0]});
}

void add_dim_range(options& given, const std::string& group) {
    const auto [name, sizes] = split_group(group, "--dim-range @NAME LOWEST HIGHEST", 2);
    if (sizes[0] > sizes[1])
        fail("the range for '", name, "' is empty; give the lowest size first");
    add_once(given.dim_params, name, interval{sizes[0], sizes[1]});
}

} // namespace ingot::driver
