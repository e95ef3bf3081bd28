#include "pipeline.hpp"

#include "interruptible.hpp"

#include <ingot/refit.hpp>

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

namespace nb = nanobind;

namespace ingot::python {
namespace {

/// An executable may keep a pass to compile at a call, so copies come and go on threads that lack the GIL.
class python_pass {
public:
    python_pass(std::string name, nb::object function)
        : name_(std::move(name)), function_(function.release().ptr(), let_go) {}

    const std::string& name() const { return name_; }
    void apply(module& m) const {
        const nb::gil_scoped_acquire locked;
        nb::handle{function_.get()}(nb::cast(&m, nb::rv_policy::reference));
    }

private:
    static void let_go(PyObject* function) {
        if (!nb::is_alive())
            return;
        const nb::gil_scoped_acquire locked;
        nb::handle{function}.dec_ref();
    }

    std::string name_;
    std::shared_ptr<PyObject> function_;
};

executable compile(const program& source, std::string_view target, const compile_options& options) {
    return source.compile(make_target(target), options);
}

void make_refitter(refitter* self, std::string_view target, compile_options options,
                   std::optional<std::vector<pass>> passes) {
    options.passes = std::move(passes);
    new (self) refitter{make_target(target), std::move(options)};
}

/// It may be called on the threads that build the kernels.
refitter::progress_report as_report(nb::handle progress) {
    if (progress.is_none())
        return {};
    return [progress](std::size_t done, std::size_t total) {
        const nb::gil_scoped_acquire locked;
        progress(done, total);
    };
}

executable refit(const refitter& compiler, const program& source, nb::handle kernels, nb::handle samples) {
    return compiler.compile(source, as_report(kernels), as_report(samples));
}

std::vector<pass> passes_for(std::string_view target, const compile_options& options) {
    return get_passes(make_target(target), options);
}

} // namespace

void bind_pipeline(nb::module_& m, nb::class_<program>& programs) {
    const nb::call_guard<interruptible> unlocked;
    nb::class_<pass>(m, "Pass").def_prop_ro("name", &pass::name);
    m.def("own_pass", [](std::string name, nb::object function) {
        return pass{python_pass{std::move(name), std::move(function)}};
    });
    m.def("make_pass", make_pass);
    m.def("pass_names", pass_names);
    m.def("get_passes", passes_for, unlocked);
    programs.def("run_passes", nb::overload_cast<program&, const std::vector<pass>&>(run_passes), unlocked);
    programs.def("compile", compile, unlocked);
    nb::class_<refitter>(m, "Refitter")
        .def("__init__", make_refitter, nb::arg(), nb::arg(), nb::arg().none(), unlocked)
        .def("compile", refit, nb::arg(), nb::arg().none(), nb::arg().none(), unlocked);
}

} // namespace ingot::python
