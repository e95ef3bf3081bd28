#include "conversion.hpp"

#include "interruptible.hpp"

#include <ingot/precision.hpp>

#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <map>
#include <tuple>
#include <utility>

namespace nb = nanobind;

namespace ingot::python {
namespace {

void set_precision(compile_options& options, const std::vector<std::string>& names) {
    const std::map<std::string, element_type> types{{"fp32", float_type}, {"fp16", half_type}, {"bf16", bf16_type}};
    const std::map<std::string, quantization> modes{{"int8", quantization::int8},
                                                    {"fp8", quantization::fp8},
                                                    {"int4", quantization::int4_weights},
                                                    {"int4-weights", quantization::int4_weights}};
    for (const std::string& name : names) {
        if (types.contains(name) && options.precision == float_type)
            options.precision = types.at(name);
        else if (modes.contains(name) && options.quantize == quantization::none)
            options.quantize = modes.at(name);
        else if (types.contains(name) || modes.contains(name))
            fail("the precision '", name, "' excludes the one before it");
        else
            fail("there is no precision '", name,
                 "'; use fp32, fp16 or bf16, or int8, fp8 or int4-weights, or one of each as in 'int4-weights+fp16'");
    }
}

conversion make_conversion(const std::vector<std::string>& precisions, std::vector<std::string> keep_fp32,
                           std::vector<parameter_map> samples, std::int64_t weight_group_size) {
    // An executable that compiles at the call keeps its options, and may outlive Python's arrays.
    for (parameter_map& sample : samples) {
        for (auto& [name, view] : sample) {
            const argument copy{view.get_shape()};
            std::copy_n(view.contiguous().data(), copy.get_shape().bytes(), copy.data());
            view = copy;
        }
    }
    conversion made{
        {.calibration = std::move(samples), .weight_group_size = weight_group_size, .keep_fp32 = std::move(keep_fp32)}};
    set_precision(made.options, precisions);
    return made;
}

std::vector<std::tuple<double, double, double>> errors_of(const conversion& it, const executable& original,
                                                          const executable& converted) {
    std::vector<std::tuple<double, double, double>> figures;
    for (const conversion_error& each : measure_conversion(original, converted, it.options.calibration))
        figures.emplace_back(each.largest, each.relative, each.cosine);
    return figures;
}

} // namespace

void bind_conversion(nb::module_& m) {
    nb::class_<conversion>(m, "Conversion").def("errors", errors_of, nb::call_guard<interruptible>());
    m.def("make_conversion", make_conversion);
}

} // namespace ingot::python
