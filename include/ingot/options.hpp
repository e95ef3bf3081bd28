#pragma once

#include <ingot/onnx.hpp>
#include <ingot/text.hpp>

/// Options by name and as text: what the driver, Python and C build on. `Options` is `compile_options` or
/// `onnx_options`.
namespace ingot {

/// An option's type, and the text that it takes. Numbers are decimal, and spaces separate them.
enum class option_kind : std::uint8_t {
    /// `true` or `false`.
    boolean,
    integer,
    /// One word, or several joined by `+`.
    choice,
    /// A list, to which each setting adds a name.
    names,
    /// For each key, a name.
    name_map,
    /// For each key, any number of integers.
    integers_map,
    /// For each key, a size, or the lowest and the highest.
    range_map,
    /// A list of sets of tensors, which have no text: see `add_sample`.
    samples,
    /// A size, or the lowest and the highest.
    range,
    /// For each key, any number of pairs of a lowest and a highest size.
    ranges_map,
};

/// A flag of the driver. That of a boolean gives the opposite of the default, and that of a choice its own word.
struct option_flag {
    std::string name;
    /// What follows it, such as `GLOB` or `@NAME SIZE...`.
    std::string_view takes;
    std::string_view help;
    /// A flag without which it is refused.
    std::string_view needs;
};

struct option_info {
    std::string_view name;
    option_kind kind;
    std::string_view help;
    /// Empty for a list or a map.
    std::string default_text;
    std::vector<option_flag> flags;
    /// It changes the values that a model gives, and so the tolerance for them.
    bool changes_results;
};

/// A value for an option, or an entry for one that is a list or a map.
struct option_setting {
    std::string name;
    std::string text;
    /// Only for a map.
    std::optional<std::string> key;
};

/// `name=text` or `name[key]=text`.
std::ostream& operator<<(std::ostream& out, const option_setting& setting);

template <class Options>
const std::vector<option_info>& list_options();

/// A failure leaves `options` as they were. Its message starts with `spelling`, or else with the option's name.
template <class Options>
void set_option(Options& options, const option_setting& setting, std::string_view spelling = {});

template <class Options>
void add_sample(Options& options, std::string_view name, const parameter_map& sample);

/// The settings that make `options` of the defaults, in the order of `list_options`. Samples are only counted.
template <class Options>
std::vector<option_setting> changed_options(const Options& options);

/// The part of them that the text form takes too.
text_options text_options_of(const onnx_options& options);

} // namespace ingot
