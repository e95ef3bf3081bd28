#include "src/compile/option_table.hpp"

#include <ingot/error.hpp>

#include <algorithm>
#include <charconv>
#include <ranges>

namespace ingot {
namespace {

using namespace option_table;

std::vector<std::string> split(const std::string& text, char separator) {
    std::vector<std::string> parts(1);
    for (const char c : text) {
        if (c == separator)
            parts.emplace_back();
        else
            parts.back() += c;
    }
    return parts;
}

std::string join(const auto& parts, std::string_view separator) {
    std::string text;
    for (const auto& part : parts)
        text += to_text(text.empty() ? "" : separator, part);
    return text;
}

/// Reads one setting into a field of any type. It changes the field only once all is known to be right.
struct reader {
    const option_setting& setting;
    std::int64_t lowest;
    std::string spelling;

    [[noreturn]] void refuse(const auto&... reason) const { fail(spelling, ' ', reason...); }

    std::int64_t integer(const std::string& text) const {
        std::int64_t number = 0;
        const char* end = text.data() + text.size();
        if (std::from_chars(text.data(), end, number) != std::from_chars_result{end, std::errc{}} || number < lowest)
            refuse("takes integers from ", lowest, " to ", std::numeric_limits<std::int64_t>::max(), ", not '", text,
                   "'");
        return number;
    }

    std::vector<std::int64_t> integers() const {
        std::vector<std::int64_t> numbers;
        for (const std::string& part : split(setting.text, ' '))
            if (!part.empty())
                numbers.push_back(integer(part));
        return numbers;
    }

    interval range(std::int64_t low, std::int64_t high) const {
        if (low > high)
            refuse("is an empty range; give the lowest size first");
        return {low, high};
    }

    void add_entry(auto& map, const auto& content) const {
        if (!map.emplace(*setting.key, content).second)
            refuse("is given more than once");
    }

    void read(bool& field) const {
        if (setting.text != "true" && setting.text != "false")
            refuse("takes true or false, not '", setting.text, "'");
        field = setting.text == "true";
    }
    void read(std::int64_t& field) const { field = integer(setting.text); }
    void read(names& field) const { field.push_back(setting.text); }
    void read(name_map& field) const { add_entry(field, setting.text); }
    void read(integers_map& field) const { add_entry(field, integers()); }
    void read(interval& field) const {
        const std::vector<std::int64_t> ends = integers();
        if (ends.empty() || ends.size() > 2)
            refuse("takes a size, or the lowest and the highest, not ", ends);
        field = range(ends.front(), ends.back());
    }
    void read(range_map& field) const {
        interval given;
        read(given);
        add_entry(field, given.low == given.high ? dim_param{given.low} : dim_param{given});
    }
    void read(ranges_map& field) const {
        const std::vector<std::int64_t> ends = integers();
        if (ends.size() % 2 != 0)
            refuse("takes the lowest and the highest size of each dimension, not ", ends);
        std::vector<interval> ranges;
        for (std::size_t i = 0; i < ends.size(); i += 2)
            ranges.push_back(range(ends[i], ends[i + 1]));
        add_entry(field, ranges);
    }
    void read(samples& /*field*/) const { refuse("takes tensors, not text"); }

    template <class Options, class T>
    void operator()(Options& options, T Options::* field) const {
        read(options.*field);
    }

    template <class Options>
    void operator()(Options& options, const words<Options>& known) const {
        words<Options> chosen;
        Options trial;
        for (const std::string& text : split(setting.text, '+')) {
            const auto found = std::ranges::find(known, text, &word<Options>::text);
            if (found == known.end())
                fail("there is no ", setting.name, " '", text, "'; the choices are ",
                     join(std::views::transform(known, &word<Options>::text), ", "), ", and + joins them");
            found->choose(trial);
            for (const word<Options>& earlier : chosen)
                if (!earlier.is_chosen(trial))
                    fail("the ", setting.name, " '", text, "' excludes '", earlier.text, "'");
            chosen.push_back(*found);
        }
        for (const word<Options>& each : known)
            each.reset(options);
        for (const word<Options>& each : chosen)
            each.choose(options);
    }
};

/// The reverse of `reader`.
struct writer {
    std::string name;
    std::vector<option_setting> settings;

    static std::string text_of(const std::string& text) { return text; }
    static std::string text_of(const std::vector<std::int64_t>& numbers) { return join(numbers, " "); }
    static std::string ends_of(const interval& range) { return to_text(range.low, ' ', range.high); }
    static std::string text_of(const std::vector<interval>& ranges) {
        return join(std::views::transform(ranges, ends_of), " ");
    }
    static std::string text_of(const dim_param& size) {
        const auto* range = std::get_if<interval>(&size);
        return range != nullptr ? ends_of(*range) : to_text(std::get<std::int64_t>(size));
    }

    void write(bool field) { settings.push_back({name, field ? "true" : "false"}); }
    void write(std::int64_t field) { settings.push_back({name, to_text(field)}); }
    void write(const interval& field) { settings.push_back({name, ends_of(field)}); }
    void write(const names& field) {
        for (const std::string& each : field)
            settings.push_back({name, each});
    }
    template <class T>
    void write(const std::map<std::string, T>& field) {
        for (const auto& [key, content] : field)
            settings.push_back({name, text_of(content), key});
    }
    void write(const samples& field) {
        if (!field.empty())
            write(std::int64_t{std::ssize(field)});
    }

    template <class Options, class T>
    void operator()(const Options& options, T Options::* field) {
        write(options.*field);
    }

    template <class Options>
    void operator()(const Options& options, const words<Options>& known) {
        std::vector<std::string_view> chosen;
        for (const word<Options>& each : known)
            if (!each.help.empty() && each.is_chosen(options))
                chosen.push_back(each.text);
        if (!chosen.empty())
            settings.push_back({name, join(chosen, "+")});
    }
};

template <class Options>
const std::vector<row<Options>>& table() {
    static const std::vector<row<Options>> all = rows<Options>();
    return all;
}

template <class Options>
const row<Options>& row_named(std::string_view name) {
    const auto found = std::ranges::find(table<Options>(), name, &row<Options>::name);
    if (found == table<Options>().end())
        fail("there is no option '", name, "'; the options are ",
             join(std::views::transform(table<Options>(), &row<Options>::name), ", "));
    return *found;
}

option_kind kind_of(const auto& option) { return static_cast<option_kind>(option.field.index()); }

bool is_map(option_kind kind) {
    return kind == option_kind::name_map || kind == option_kind::integers_map || kind == option_kind::range_map ||
           kind == option_kind::ranges_map;
}

template <class Options>
std::vector<option_setting> settings_of(const row<Options>& option, const Options& options) {
    writer out{std::string{option.name}};
    std::visit([&](const auto& field) { out(options, field); }, option.field);
    return out.settings;
}

std::string_view argument_of(option_kind kind) {
    switch (kind) {
    case option_kind::boolean:
    case option_kind::choice:
        return "";
    case option_kind::integer:
        return "N";
    case option_kind::names:
        return "NAME";
    case option_kind::name_map:
        return "KEY=NAME";
    case option_kind::integers_map:
        return "@NAME INTEGER...";
    case option_kind::range_map:
        return "@NAME LOW HIGH";
    case option_kind::range:
        return "LOW HIGH";
    case option_kind::ranges_map:
        return "@NAME LOW HIGH...";
    case option_kind::samples:
        break;
    }
    return "DIR";
}

template <class Options>
option_info describe(const row<Options>& option) {
    const std::vector<option_setting> defaults = settings_of(option, Options{});
    option_info info{option.name, kind_of(option),       option.help, defaults.empty() ? "" : defaults[0].text,
                     {},          option.changes_results};
    if (const auto* known = std::get_if<words<Options>>(&option.field)) {
        for (const word<Options>& each : *known)
            if (!each.help.empty())
                info.flags.push_back({to_text("--", each.text), {}, each.help, each.needs});
        return info;
    }
    std::string usual = to_text(info.default_text == "true" ? "--no-" : "--", option.name);
    std::ranges::replace(usual, '_', '-');
    for (const option_flag& flag : option.flags)
        info.flags.push_back({flag.name.empty() ? usual : flag.name,
                              flag.takes.empty() ? argument_of(info.kind) : flag.takes,
                              flag.help.empty() ? option.help : flag.help, flag.needs});
    return info;
}

} // namespace

std::ostream& operator<<(std::ostream& out, const option_setting& setting) {
    return out << setting.name << (setting.key ? '[' + *setting.key + ']' : "") << '=' << setting.text;
}

template <class Options>
const std::vector<option_info>& list_options() {
    static const std::vector<option_info> all = [] {
        std::vector<option_info> described;
        std::ranges::transform(table<Options>(), std::back_inserter(described), describe<Options>);
        return described;
    }();
    return all;
}

template <class Options>
void set_option(Options& options, const option_setting& setting, std::string_view spelling) {
    const row<Options>& option = row_named<Options>(setting.name);
    if (is_map(kind_of(option)) != setting.key.has_value())
        fail(option.name, setting.key ? " is not a map, so it takes no key" : " is a map, so each entry needs a key");
    const std::string own = setting.key ? to_text(setting.name, "['", *setting.key, "']") : setting.name;
    const reader in{setting, option.lowest, spelling.empty() ? own : std::string{spelling}};
    std::visit([&](const auto& field) { in(options, field); }, option.field);
}

template <class Options>
void add_sample(Options& options, std::string_view name, const parameter_map& sample) {
    const auto* field = std::get_if<samples Options::*>(&row_named<Options>(name).field);
    if (field == nullptr)
        fail(name, " takes text, not tensors");
    (options.**field).push_back(sample);
}

template <class Options>
std::vector<option_setting> changed_options(const Options& options) {
    std::vector<option_setting> changed;
    for (const row<Options>& option : table<Options>()) {
        const std::vector<option_setting> settings = settings_of(option, options);
        if (to_text(settings) != to_text(settings_of(option, Options{})))
            changed.insert(changed.end(), settings.begin(), settings.end());
    }
    return changed;
}

text_options text_options_of(const onnx_options& options) {
    text_options converted;
    for (const auto& [name, known] : options.dim_params) {
        const auto* size = std::get_if<std::int64_t>(&known);
        converted.dim_params[name] = size != nullptr ? interval{*size, *size} : std::get<interval>(known);
    }
    return converted;
}

template const std::vector<option_info>& list_options<compile_options>();
template const std::vector<option_info>& list_options<onnx_options>();
template void set_option(compile_options&, const option_setting&, std::string_view);
template void set_option(onnx_options&, const option_setting&, std::string_view);
template void add_sample(compile_options&, std::string_view, const parameter_map&);
template void add_sample(onnx_options&, std::string_view, const parameter_map&);
template std::vector<option_setting> changed_options(const compile_options&);
template std::vector<option_setting> changed_options(const onnx_options&);

} // namespace ingot
