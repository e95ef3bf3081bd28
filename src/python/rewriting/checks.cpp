#include "../interruptible.hpp"
#include "rewriting.hpp"

#include <ingot/rewrite/check.hpp>

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/unordered_map.h>
#include <nanobind/stl/vector.h>

namespace nb = nanobind;

namespace ingot::python {
namespace {

void check(const std::vector<pass>& passes, const std::string& before, const std::string& after,
           std::optional<std::pair<double, double>> bound, const parameter_map& inputs) {
    check_options options{.inputs = inputs};
    if (bound)
        options.tolerance = tolerance{.atol = bound->first, .rtol = bound->second};
    check_pass(passes, before, after, options);
}

} // namespace

void bind_checks(nb::module_& m) {
    m.def("check_pass", check, nb::arg("passes"), nb::arg("before"), nb::arg("after"), nb::arg("tolerance").none(),
          nb::arg("inputs"), nb::call_guard<interruptible>());
}

} // namespace ingot::python
