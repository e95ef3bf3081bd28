#include "option_flags.hpp"

#include "dynamic_dims.hpp"

#include <ingot/error.hpp>

#include <algorithm>

namespace ingot::driver {
namespace {

bool is_whole_number(std::string_view text) {
    text.remove_prefix(text.starts_with('-') ? 1 : 0);
    return !text.empty() && text.find_first_not_of("0123456789") == std::string_view::npos;
}

const table_flag* flag_named(const std::string& word) {
    const auto found = std::ranges::find(table_flags(), word, [](const table_flag& it) { return it.spelling.name; });
    return found == table_flags().end() ? nullptr : &*found;
}

/// Reads one joined group, which must have as many numbers as the flag's usage shows.
option_setting split_group(const std::string& name, const option_flag& flag, const std::string& group) {
    const std::size_t key_at = group.find('@', 1);
    if (!group.starts_with('@') || key_at == std::string::npos)
        fail("write it as ", flag.name, ' ', flag.takes);
    option_setting setting{name, group.substr(1, key_at - 1), group.substr(key_at + 1)};
    const auto count = setting.text.empty() ? 0 : std::ranges::count(setting.text, ' ') + 1;
    if (!flag.takes.ends_with("...") && count != std::ranges::count(flag.takes, ' '))
        fail("write the sizes for '", *setting.key, "' as ", flag.name, ' ', flag.takes);
    return setting;
}

template <class Options>
void apply_flag(Options& options, const option_info& option, const option_flag& flag, const std::string& argument) {
    option_setting setting{std::string{option.name}, argument};
    if (option.kind == option_kind::boolean) {
        setting.text = option.default_text == "true" ? "false" : "true";
    } else if (option.kind == option_kind::choice) {
        setting.text = flag.name.substr(2);
        for (const option_setting& earlier : changed_options(options))
            if (earlier.name == option.name)
                setting.text = earlier.text + '+' + setting.text;
    } else if (option.kind == option_kind::name_map) {
        const std::size_t at = argument.find('=');
        if (at == std::string::npos)
            fail(flag.name, " takes ", flag.takes, ", not '", argument, "'");
        setting = {setting.name, argument.substr(at + 1), argument.substr(0, at)};
    } else if (option.kind == option_kind::range && is_range_notation(argument)) {
        setting.text = ends_of_ranges(flag.name, argument);
    } else if (flag.takes.starts_with('@')) {
        setting = split_group(setting.name, flag, argument);
    }
    set_option(options, setting, setting.key ? to_text(flag.name, " for '", *setting.key, "'") : flag.name);
}

template <class Options>
void add_flags(std::vector<table_flag>& all, Options options::* part) {
    for (const option_info& option : list_options<Options>()) {
        for (const option_flag& flag : option.flags) {
            all.push_back({flag, &option, [part, &option, &flag](options& given, const std::string& argument) {
                               if (option.kind == option_kind::samples)
                                   given.sample_folders[option.name] = argument;
                               else
                                   apply_flag(given.*part, option, flag, argument);
                           }});
        }
    }
}

} // namespace

const std::vector<table_flag>& table_flags() {
    static const std::vector<table_flag> all = [] {
        std::vector<table_flag> flags;
        add_flags(flags, &options::reading);
        add_flags(flags, &options::compiling);
        return flags;
    }();
    return all;
}

std::vector<std::string> join_size_groups(std::span<const char* const> arguments) {
    std::vector<std::string> joined;
    for (std::size_t i = 0; i < arguments.size();) {
        const std::string word = arguments[i++];
        const auto at_name = [&] { return i < arguments.size() && arguments[i][0] == '@'; };
        const auto at_ranges = [&] { return i < arguments.size() && is_range_notation(arguments[i]); };
        const auto take_numbers = [&] {
            std::string numbers;
            for (; i < arguments.size() && is_whole_number(arguments[i]); ++i)
                numbers += to_text(numbers.empty() ? "" : " ", arguments[i]);
            return numbers;
        };
        const table_flag* flag = flag_named(word);
        if (flag != nullptr && flag->option->kind == option_kind::range) {
            joined.insert(joined.end(), {word, at_ranges() ? arguments[i++] : take_numbers()});
            continue;
        }
        if (flag == nullptr || !flag->spelling.takes.starts_with('@') || !at_name()) {
            joined.push_back(word);
            continue;
        }
        while (at_name()) {
            const std::string name = arguments[i++];
            const option_kind kind = flag->option->kind;
            if (at_ranges() && (kind == option_kind::range_map || kind == option_kind::ranges_map))
                joined.push_back(to_text(kind == option_kind::range_map ? "--dim-range" : word, "=@",
                                         ends_of_ranges(word, arguments[i++]), name));
            else
                joined.push_back(to_text(word, "=@", take_numbers(), name));
        }
    }
    return joined;
}

std::vector<std::string> describe_options(const options& given) {
    std::vector<std::string> described;
    for (const std::vector<option_setting>& part : {changed_options(given.reading), changed_options(given.compiling)})
        for (const option_setting& setting : part)
            described.push_back(to_text(setting));
    for (const auto& [name, folder] : given.sample_folders)
        described.push_back(to_text(name, '=', folder));
    return described;
}

} // namespace ingot::driver
