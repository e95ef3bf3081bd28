#pragma once

#include <ingot/operation.hpp>

/// The ops of a module's own instructions.
namespace ingot::builtin {

struct parameter {
    static constexpr std::string_view name = "@param";
    std::string parameter_name;
    shape type;
    /// It stands for a value of a module around its own, and was not declared.
    bool is_captured = false;

    static auto reflect(auto& self) { return fields(field("name", self.parameter_name)); }
    shape compute_shape(const input_shapes&) const { return type; }
};

/// The instruction holds the values.
struct constant {
    static constexpr std::string_view name = "@literal";
    shape type;

    shape compute_shape(const input_shapes&) const { return type; }
};

struct returns {
    static constexpr std::string_view name = "@return";

    static shape compute_shape(const input_shapes& inputs) { return shape{inputs.all()}; }
};

} // namespace ingot::builtin
