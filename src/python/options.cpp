#include "options.hpp"

#include "interruptible.hpp"

#include <ingot/options.hpp>
#include <ingot/precision.hpp>

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

namespace nb = nanobind;

namespace ingot::python {
namespace {

void bind_table(nb::module_& m) {
    nb::enum_<option_kind>(m, "OptionKind")
        .value("boolean", option_kind::boolean)
        .value("integer", option_kind::integer)
        .value("choice", option_kind::choice)
        .value("names", option_kind::names)
        .value("name_map", option_kind::name_map)
        .value("integers_map", option_kind::integers_map)
        .value("range_map", option_kind::range_map)
        .value("samples", option_kind::samples)
        .value("range", option_kind::range)
        .value("ranges_map", option_kind::ranges_map);
    nb::class_<option_flag>(m, "OptionFlag")
        .def_ro("name", &option_flag::name)
        .def_ro("takes", &option_flag::takes)
        .def_ro("needs", &option_flag::needs);
    nb::class_<option_info>(m, "OptionInfo")
        .def_ro("name", &option_info::name)
        .def_ro("kind", &option_info::kind)
        .def_ro("help", &option_info::help)
        .def_ro("default_text", &option_info::default_text)
        .def_ro("flags", &option_info::flags);
}

template <class Options>
void set(Options& options, std::string name, std::string text, std::optional<std::string> key) {
    set_option(options, {std::move(name), std::move(text), std::move(key)});
}

template <class Options>
nb::list changed(const Options& options) {
    nb::list settings;
    for (const option_setting& each : changed_options(options))
        settings.append(nb::make_tuple(each.name, each.text, each.key));
    return settings;
}

template <class Options>
nb::class_<Options> bind_struct(nb::module_& m, const char* name) {
    return nb::class_<Options>(m, name)
        .def(nb::init<>())
        .def_static("table", list_options<Options>)
        .def("set", set<Options>, nb::arg(), nb::arg(), nb::arg().none())
        .def("add_sample", add_sample<Options>)
        .def("changed", changed<Options>);
}

std::vector<std::tuple<double, double, double>> errors_of(const compile_options& options, const executable& original,
                                                          const executable& converted) {
    std::vector<std::tuple<double, double, double>> figures;
    for (const conversion_error& each : measure_conversion(original, converted, options.calibration))
        figures.emplace_back(each.largest, each.relative, each.cosine);
    return figures;
}

} // namespace

void bind_options(nb::module_& m) {
    bind_table(m);
    bind_struct<onnx_options>(m, "OnnxOptions");
    bind_struct<compile_options>(m, "CompileOptions")
        .def("conversion_errors", errors_of, nb::call_guard<interruptible>());
}

} // namespace ingot::python
