#pragma once

#include <ingot/program.hpp>

namespace ingot::op {

/// What a call tells of a model that cannot be imported without it.
struct call_facts {
    /// The elements of some inputs.
    std::map<std::string, argument> values;
    /// The dimensions of some inputs.
    std::map<std::string, std::vector<std::int64_t>> dims;
};

/// Stands for a whole model in which an axis or a rank arrives with the call. Its results' shapes are not known.
struct deferred {
    static constexpr std::string_view name = "compiled_at_call";
    /// The inputs of which it needs the elements, and those of which it needs the dimensions.
    std::vector<std::string> values_of;
    std::vector<std::string> dims_of;
    /// What the file says of the results.
    std::vector<shape> results;
    /// Gives the program for a call, which may itself be deferred for more facts.
    std::function<program(const call_facts&)> import;

    static auto reflect(auto& self) {
        return fields(field("values_of", self.values_of), field("dims_of", self.dims_of));
    }
    shape compute_shape(const input_shapes& /*inputs*/) const { return shape{results}; }
};

} // namespace ingot::op
