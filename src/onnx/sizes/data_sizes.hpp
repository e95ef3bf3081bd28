#pragma once

#include "src/onnx/sizes/known_values.hpp"

#include <ingot/builder.hpp>

#include <set>

namespace ingot::onnx {

/// The graph inputs from which a value follows.
struct input_needs {
    /// Those whose elements it reads, and those whose dimensions.
    std::set<std::string> values;
    std::set<std::string> dims;
    /// It reads more than a few integers, so no call can be compiled for it.
    bool reads_data = false;

    void add(const input_needs& more);
};

/// The symbols that one import has made.
class size_names {
public:
    /// `is_taken` tells the names of the inputs' dimensions.
    explicit size_names(std::function<bool(const std::string&)> is_taken) : is_taken_(std::move(is_taken)) {}

    /// By default, nothing but running the program can tell its value.
    expr make(const std::string& hint, interval range = {0, expr::largest_size},
              input_needs source = {.reads_data = true});
    std::size_t count() const { return made_.size(); }
    /// True if `e` has a symbol that was made after the first `count`.
    bool has_newer(const expr& e, std::size_t count) const;
    /// Null for a dimension of an input.
    const input_needs* source_of(const expr& symbol) const;

private:
    struct entry {
        std::size_t number = 0;
        input_needs source;
    };

    std::function<bool(const std::string&)> is_taken_;
    std::unordered_map<std::string, entry> made_;
};

/// Turns the elements of small tensors of one module into expressions, whatever they depend on.
///
/// It follows shape arithmetic back as `known_values` does, and has the host read only what that cannot tell. So the
/// constants in a shape stay constant, and arithmetic on a graph input needs no kernel and no wait.
class data_sizes {
public:
    using tracer = std::function<input_needs(instruction_ref)>;

    data_sizes(known_values& known, size_names& names, tracer trace)
        : known_(&known), names_(&names), trace_(std::move(trace)) {}

    /// The elements, which may be any int64. Floats are truncated. The tensor must have fixed sizes.
    std::vector<expr> exact(builder& b, instruction_ref tensor);
    /// `e` if that has nothing from data. Otherwise a symbol for it, and beyond `expr::largest_size` for that.
    expr as_size(builder& b, const expr& e);
    /// The same, but a call in which it is negative or beyond `expr::largest_size` is refused. An expression
    /// that has grown long gets a symbol too.
    expr as_length(builder& b, const expr& e);
    /// True if it has a symbol from `exact` or `as_size`. One from `as_length` counts as any other dimension.
    bool is_from_data(const expr& e) const;

private:
    std::optional<std::vector<fraction>> follow(builder& b, instruction_ref ins, int depth);
    std::optional<std::vector<fraction>> evaluate(builder& b, instruction_ref ins, int depth);
    std::vector<fraction> read(builder& b, instruction_ref ins);
    expr define(builder& b, const expr& e, interval range);

    known_values* known_;
    size_names* names_;
    tracer trace_;
    std::unordered_map<instruction_ref, std::optional<std::vector<fraction>>> followed_;
    std::unordered_map<expr, expr> defined_;
    std::set<std::string> symbols_;
};

} // namespace ingot::onnx
