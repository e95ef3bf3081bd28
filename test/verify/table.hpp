#pragma once

#include <ingot/builder.hpp>
#include <ingot/verify_program.hpp>

/// A short way to write many small verify programs.
namespace ingot::test {

using dims = std::vector<expr>;
using integers = std::vector<std::int64_t>;
using types = std::vector<element_type>;

/// A value of the program that is being built.
struct tensor {
    module* owner;
    instruction_ref ins;

    /// Applies an op to this value and `others`.
    tensor op(std::string_view name, std::initializer_list<attribute> values = {},
              const std::vector<tensor>& others = {}) const;
    /// Applies an elementwise op, with broadcasting.
    tensor with(std::string_view name, const std::vector<tensor>& others) const;
    /// A scalar of this value's type.
    tensor number(double x) const;

    tensor to(element_type type) const;
    tensor reshape(const dims& sizes) const;
    tensor transpose(const integers& permutation) const;
    tensor broadcast(const dims& sizes) const;
    tensor slice(std::int64_t axis, const expr& start, const expr& end, std::int64_t step = 1) const;
    /// `kind` is `sum`, `max`, `mean`, ...
    tensor reduce(const std::string& kind, const integers& axes) const;
    tensor softmax(std::int64_t axis = -1) const;
    /// Broadcasts the leading dimensions.
    tensor dot(const tensor& right) const;
};
using tensors = std::vector<tensor>;

inline tensor operator+(const tensor& a, const tensor& b) { return a.with("add", {b}); }
inline tensor operator-(const tensor& a, const tensor& b) { return a.with("sub", {b}); }
inline tensor operator*(const tensor& a, const tensor& b) { return a.with("mul", {b}); }
inline tensor operator/(const tensor& a, const tensor& b) { return a.with("div", {b}); }
inline tensor operator+(const tensor& a, double x) { return a + a.number(x); }
inline tensor operator*(const tensor& a, double x) { return a * a.number(x); }

/// Makes the values that a program starts from. They have the program's element type unless another is given.
class graph {
public:
    graph(module& m, element_type type) : module_(&m), type_(type) {}

    element_type type() const { return type_; }
    tensor input(const dims& sizes) const { return input(sizes, type_); }
    tensor input(const dims& sizes, element_type type) const;
    /// A literal of generated values.
    tensor weights(const dims& sizes) const;
    tensor constant(const literal& values) const;
    /// The result of an op that has no inputs.
    tensor source(std::string_view name, std::initializer_list<attribute> values) const;

private:
    module* module_;
    element_type type_;
};

struct outputs {
    outputs(const tensor& only) : values{only} {}
    outputs(tensors all) : values(std::move(all)) {}

    tensors values;
};
using build_function = std::function<outputs(const graph&)>;

/// Registers programs as `section/name/type`.
class table {
public:
    /// Has each of `parts` add its programs. A file holds one table as a global.
    table(std::string section, std::initializer_list<void (*)(const table&)> parts);

    /// `extras` may give the options and the sizes.
    void add(const std::string& name, const types& each_type, const build_function& build,
             const verify_case& extras = {}) const;
    /// Every input is `values`, each further one with each value repeated, so that all combinations occur.
    void add_combinations(const std::string& name, element_type type, const std::vector<double>& values,
                          std::size_t inputs, const std::function<outputs(const tensors&)>& build) const;

private:
    std::string section_;
};

/// For a program's name: `3x5`, or `scalar`.
std::string label(const dims& sizes);
std::string label(const integers& numbers);

inline const types single{float_type};
inline const types common_floats{float_type, half_type};
inline const types matrix_floats{float_type, half_type, bf16_type};
inline const types all_floats{float_type, half_type, bf16_type, double_type};
inline const types fp8_types{fp8e4m3fn_type, fp8e5m2_type, fp8e4m3fnuz_type, fp8e5m2fnuz_type};
/// One type of each width.
inline const types widths{uint8_type, half_type, float_type, int64_type};

} // namespace ingot::test
