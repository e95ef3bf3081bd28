#pragma once

#include "src/onnx/model.hpp"

#include <ingot/onnx.hpp>

namespace ingot::onnx {

/// The shapes of a model's inputs: what the file says, what the options say, and what the nodes turn out to need.
class input_sizes {
public:
    /// An error names an option that fits nothing in the file.
    input_sizes(std::vector<graph_input> inputs, const onnx_options& options);

    const std::vector<graph_input>& inputs() const { return inputs_; }
    bool has_name(const std::string& name) const { return ranges_.contains(name); }
    shape shape_of(const graph_input& input) const;

    /// If `condition` is on one symbol, drops the sizes at the ends of its range that fail it. True if there were any.
    bool narrow(const expr& condition);

private:
    void name_dimensions();
    void apply(const std::string& name, const dim_param& known);
    void fix(const std::string& name, const std::vector<std::int64_t>& sizes, const onnx_options& options);

    /// Each dimension has a size, or a name that is in `ranges_`.
    std::vector<graph_input> inputs_;
    std::map<std::string, interval> ranges_;
};

} // namespace ingot::onnx
