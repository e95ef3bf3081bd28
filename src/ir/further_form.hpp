#pragma once

#include <ingot/builder.hpp>

namespace ingot {

/// A file holds one of these for inputs that the ops of these names take only by expanding, so that no pass or kernel
/// generator sees them. `expand` gives null for any other inputs, which the op's own shape rule then judges.
struct further_form {
    using expander = instruction_ref (*)(builder& b, const operation& op, const std::vector<instruction_ref>& inputs);

    /// An op has at most one.
    further_form(std::initializer_list<std::string_view> names, expander expand);
};

/// While one lives, this thread's ops take no further forms. They would give a meaning to an invalid ONNX node.
class without_further_forms {
public:
    without_further_forms();
    without_further_forms(const without_further_forms&) = delete;
    without_further_forms& operator=(const without_further_forms&) = delete;
    ~without_further_forms();
};

} // namespace ingot
