#include "sizes.hpp"

#include <ingot/expr.hpp>

#include <nanobind/stl/pair.h>

#include <algorithm>

namespace ingot::python {

void bind_sizes(nanobind::module_& m) {
    m.def("equal", [](const expr& a, const expr& b) { return equal(a, b); });
    m.def("less_equal", [](const expr& a, const expr& b) { return less_equal(a, b); });
    m.def("select", [](const expr& condition, const expr& a, const expr& b) { return select(condition, a, b); });
    m.def("range_of", [](const expr& size) { return std::pair{size.range().low, size.range().high}; });
    m.def("value_near", [](const expr& size, std::int64_t wish) {
        const auto nearest = [&](const expr& it) { return expr{std::clamp(wish, it.range().low, it.range().high)}; };
        return size.transform(nearest).constant();
    });
}

} // namespace ingot::python
