#include "../builder.hpp"
#include "../tensors.hpp"
#include "rewriting.hpp"

#include <ingot/analysis/cost.hpp>
#include <ingot/analysis/dominators.hpp>
#include <ingot/analysis/liveness.hpp>
#include <ingot/analysis/sizes.hpp>
#include <ingot/rewrite/fused_group.hpp>
#include <ingot/rewrite/subgraph.hpp>

#include <nanobind/stl/vector.h>

namespace nb = nanobind;

namespace ingot::python {
namespace {

using instructions = std::vector<instruction_ref>;

template <class Range, class Convert>
nb::list list_of(const Range& all, const Convert& convert) {
    nb::list items;
    for (const auto& each : all)
        items.append(convert(each));
    return items;
}

nb::tuple as_tuple(const cost& work) { return nb::make_tuple(to_python(work.flops), to_python(work.bytes)); }

void bind_facts(nb::module_& m) {
    m.def("dominators", [](const module& in, bool post) {
        return list_of((post ? compute_post_dominator(in) : compute_dominator(in)).ins2idom,
                       [](const auto& it) { return nb::make_tuple(it.first, it.second); });
    });
    m.def("live_ranges", [](const module& in) {
        return list_of(live_ranges(in),
                       [](const live_range& it) { return nb::make_tuple(it.value, it.first, it.last); });
    });
    m.def("size_ranges", [](const module& in) {
        return list_of(size_ranges(in),
                       [](const auto& it) { return nb::make_tuple(to_str(it.first), it.second.low, it.second.high); });
    });
    m.def("size_checks", [](const module& in) {
        return list_of(size_checks(in), [](const size_check& it) {
            return nb::make_tuple(to_python(it.condition), to_str(it.message));
        });
    });
    m.def("value_bounds", [](const module& in) {
        return list_of(compute_value_bounds(in), [](const auto& it) {
            return nb::make_tuple(it.first, to_python(it.second.low), to_python(it.second.high));
        });
    });
    m.def("typical_value", typical_value);
    m.def("reaches", [](instruction_ref start, instruction_ref end) { return reaches(start, end); });
    m.def("instruction_cost", [](instruction_ref ins) { return as_tuple(estimate_cost(ins)); });
    m.def("module_cost",
          [](const module& in, bool fused) { return as_tuple(fused ? estimate_fused_cost(in) : estimate_cost(in)); });
}

void bind_subgraphs(nb::module_& m) {
    m.def("extract_subgraph", [](const instructions& members, bool with_views) {
        subgraph part = extract_subgraph(members, with_views);
        return nb::make_tuple(program{std::move(part.body)}, part.inputs, part.results);
    });
    m.def("insert_inline", [](module& in, instruction_ref before, const module& source, const instructions& inputs) {
        return in.insert_inline(before, source, inputs);
    });
    m.def("inline_body", inline_body);
    m.def("fuse_group", fuse_group);
}

} // namespace

void bind_analyses(nb::module_& m) {
    bind_facts(m);
    bind_subgraphs(m);
}

} // namespace ingot::python
