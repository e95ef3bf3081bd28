#pragma once

#include "src/ir/size_assumptions.hpp"
#include "src/onnx/model.hpp"

#include <ingot/onnx.hpp>

#include <set>

namespace ingot::onnx {

/// What calls have told an import of the inputs' sizes.
struct seen_sizes {
    /// Dimensions that decide an axis or a rank, and so are fixed.
    input_dims fixed;
    /// Calls that broke the assumptions of earlier imports. This one is for the last.
    std::vector<input_dims> calls;
};

/// The shapes of a model's inputs: what the file says, what the options say, what the nodes turn out to need, and what
/// the import takes for granted.
class input_sizes {
public:
    /// An error names an option that fits nothing in the file.
    input_sizes(std::vector<graph_input> inputs, const onnx_options& options, const seen_sizes& seen);

    const std::vector<graph_input>& inputs() const { return inputs_; }
    bool has_name(const std::string& name) const { return ranges_.contains(name); }
    shape shape_of(const graph_input& input) const;

    /// If `condition` is on one symbol, drops the sizes at the ends of its range that fail it. True if there were any.
    bool narrow(const expr& condition);

    /// Notes two sizes called `None` or the like if `condition` needs them to match, as a broadcast does.
    void find_match(const expr& condition);
    /// Assumes from now on that those are equal. True if there were any.
    bool merge_matches();

    bool takes_any_sizes() const { return any_sizes_; }
    /// Whether the import is to take a condition for true or for false, which the guard then demands. It is false
    /// unless a call has shown otherwise. Gives nothing if the inputs' shapes do not decide it, or with `any_sizes`.
    std::optional<bool> assume(const expr& condition);
    const size_guard& guard() const { return guard_; }

private:
    void name_dimensions();
    void give_own_name(graph_input& input, std::size_t axis, interval range);
    void apply(const std::string& name, const dim_param& known);
    void bound(const std::string& name, const std::vector<interval>& ranges);
    void apply_default(const onnx_options& options);
    /// An input that the file gives no rank takes this one.
    graph_input& input_named(const std::string& name, std::size_t rank);
    void fix(const std::string& name, const std::vector<std::int64_t>& sizes, const onnx_options& options);
    void share_names(const std::vector<input_dims>& calls);
    /// `e`, with one symbol for each set of sizes that match.
    expr merged(const expr& e) const;
    bool may_match(const std::string& first, const std::string& second) const;

    /// Each dimension has a size, or a name that is in `ranges_`.
    std::vector<graph_input> inputs_;
    std::map<std::string, interval> ranges_;
    /// The names that the dimensions got which the file calls `None` or the like, by that word.
    std::map<std::string, std::vector<std::string>> placeholders_;
    /// From such a name to the one that it is to be merged with.
    std::map<std::string, std::string> matches_;

    /// The names to which an option has given a size or a range.
    std::set<std::string> given_;
    bool any_sizes_;
    size_guard guard_;
    /// The names to which every call gives a size.
    std::set<std::string> always_given_;
    /// Their sizes in the call that this import is for, if any.
    std::optional<symbol_values> call_;
};

} // namespace ingot::onnx
