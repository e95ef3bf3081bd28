#include "builder.hpp"
#include "interruptible.hpp"
#include "options.hpp"
#include "pipeline.hpp"
#include "sessions.hpp"
#include "sizes.hpp"
#include "tensors.hpp"

#include <ingot/error.hpp>
#include <ingot/export.hpp>
#include <ingot/generate.hpp>
#include <ingot/gpus.hpp>
#include <ingot/options.hpp>
#include <ingot/threads.hpp>
#include <ingot/warning.hpp>

#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

namespace nb = nanobind;

/// The module `ingot._native`. It is as thin as it can be; the package beside it is what users call.
namespace ingot::python {
namespace {

const nb::call_guard<interruptible> unlocked;

void bind_error(nb::module_& m) {
    const nb::object type =
        nb::steal(PyErr_NewExceptionWithDoc("ingot.Error", "Every failure that Ingot reports.", nullptr, nullptr));
    m.attr("Error") = type;
    nb::register_exception_translator(
        [](const std::exception_ptr& thrown, void* error_type) {
            try {
                std::rethrow_exception(thrown);
            } catch (const std::exception& reason) {
                PyErr_SetObject(static_cast<PyObject*>(error_type), to_str(reason.what()).ptr());
            }
        },
        type.inc_ref().ptr());
}

void warn_in_python(const std::string& message) {
    const nb::gil_scoped_acquire locked;
    // Level 2 is the caller of the package's function.
    // It points at the first frame that is not the package's.
    int level = 1;
    for (nb::object frame = nb::borrow(reinterpret_cast<PyObject*>(PyEval_GetFrame()));
         frame.is_valid() && !frame.is_none() &&
         nb::str("ingot").equal(frame.attr("f_globals").attr("get")("__package__"));
         frame = frame.attr("f_back"))
        ++level;
    nb::module_::import_("warnings").attr("warn")(to_str(message), nb::handle(PyExc_UserWarning), level);
}

/// For each tensor: its name, its type's name, each dimension as a number or as the text of its expression, and
/// whether it is a sequence and an optional.
nb::list describe(const std::vector<tensor_info>& tensors) {
    nb::list result;
    for (const tensor_info& tensor : tensors) {
        nb::list dims;
        for (const expr& dim : tensor.type.dims())
            dims.append(dim.is_constant() ? nb::cast(dim.constant())
                                          : to_str(dim.is_symbol() ? dim.name() : to_text(dim)));
        result.append(nb::make_tuple(to_str(tensor.name), python_name(tensor.type.type()), dims, tensor.sequence,
                                     tensor.optional));
    }
    return result;
}

std::vector<std::vector<expr>> dims_of(const std::vector<tensor_info>& tensors) {
    std::vector<std::vector<expr>> dims;
    for (const tensor_info& tensor : tensors)
        dims.push_back(tensor.type.dims());
    return dims;
}

void save(const executable& exe, const nb::bytes& path) {
    const std::string name(path.c_str(), path.size());
    const interruptible release;
    exe.save(name);
}

nb::bytes to_bytes(const executable& exe) {
    const std::string bytes = [&] {
        const interruptible release;
        return exe.to_bytes();
    }();
    return nb::bytes(bytes.data(), bytes.size());
}

executable load_saved(const nb::bytes& source, bool is_path, int device) {
    const std::string_view bytes(source.c_str(), source.size());
    const interruptible release;
    return is_path ? load(std::string(bytes), {.device = device}) : load_buffer(bytes, {.device = device});
}

nb::list to_strs(const std::vector<std::string>& names) {
    nb::list list;
    for (const std::string& name : names)
        list.append(to_str(name));
    return list;
}

void bind_executable(nb::module_& m) {
    nb::class_<kernel_info>(m, "KernelInfo")
        .def_ro("name", &kernel_info::name)
        .def_ro("family", &kernel_info::family)
        .def_ro("ops", &kernel_info::ops)
        .def_prop_ro("nodes", [](const kernel_info& it) { return to_strs(it.nodes); });
    nb::class_<slow_path>(m, "SlowPath")
        .def_prop_ro("nodes", [](const slow_path& it) { return to_strs(it.nodes); })
        .def_ro("reason", &slow_path::reason)
        .def_ro("advice", &slow_path::advice);
    nb::class_<kernel_timing>(m, "KernelTiming")
        .def_ro("seconds", &kernel_timing::seconds)
        .def_ro("bytes", &kernel_timing::bytes)
        .def_ro("flops", &kernel_timing::flops);

    nb::class_<executable>(m, "Executable")
        .def_prop_ro("target", &executable::target_name)
        .def_prop_ro("inputs", [](const executable& it) { return describe(it.inputs()); })
        .def_prop_ro("outputs", [](const executable& it) { return describe(it.outputs()); })
        .def_prop_ro("input_dims", [](const executable& it) { return dims_of(it.inputs()); })
        .def_prop_ro("output_dims", [](const executable& it) { return dims_of(it.outputs()); })
        .def_prop_ro("kernels", [](const executable& it) { return it.kernels(); })
        .def_prop_ro("slow_paths", [](const executable& it) { return it.slow_paths(); })
        .def_prop_ro("metadata",
                     [](const executable& it) {
                         nb::dict entries;
                         for (const auto& [key, text] : it.metadata())
                             entries[to_str(key)] = to_str(text);
                         return entries;
                     })
        .def_prop_ro("synchronizes", &executable::synchronizes)
        .def_prop_ro("predicts_output_shapes", &executable::predicts_output_shapes)
        .def_prop_ro("constant_inputs", &executable::constant_inputs)
        .def_prop_ro("ties",
                     [](const executable& it) {
                         nb::list ties;
                         for (const tie_info& tie : it.ties())
                             ties.append(nb::make_tuple(tie.output, tie.input, tie.in_place));
                         return ties;
                     })
        .def_prop_ro("device", &executable::device_index)
        .def("on_device", &executable::on_device)
        .def("save", save)
        .def("to_bytes", to_bytes)
        .def("output_shapes", [](const executable& it, const parameter_map& inputs) {
            std::vector<std::vector<std::size_t>> shapes;
            for (const shape& s : it.output_shapes(inputs))
                shapes.push_back(s.lens());
            return shapes;
        });

    m.def("load", load_saved);
}

/// Each GPU's device, name and target, and the problems.
nb::tuple describe_gpus() {
    const gpu_report report = [] {
        const interruptible release;
        return find_gpus();
    }();
    nb::list found;
    for (const gpu_info& gpu : report.found)
        found.append(nb::make_tuple(gpu.device, to_str(gpu.name), gpu.target));
    nb::dict problems;
    for (const auto& [where, reason] : report.problems)
        problems[to_str(where)] = to_str(reason);
    return nb::make_tuple(found, problems);
}

program read_onnx(const nb::bytes& source, bool is_path, const onnx_options& options) {
    const std::string_view bytes(source.c_str(), source.size());
    const interruptible release;
    return is_path ? parse_onnx(std::string(bytes), options) : parse_onnx_buffer(bytes, options);
}

program read_text(std::string_view text, const onnx_options& options) {
    return parse_text(text, text_options_of(options));
}

void bind_program(nb::module_& m) {
    nb::class_<program> programs(m, "Program");
    programs.def("text", [](const program& it) { return to_str(to_text(it)); });
    programs.def("to_python", [](const program& it) {
        std::ostringstream out;
        print_python(out, it);
        return to_str(out.str());
    });
    programs.def("sort", [](program& it) { it.sort(); });
    programs.def("equals", [](const program& it, const program& other) { return it == other; });
    programs.def_rw("metadata", &program::metadata);
    programs.def("save_text", [](const program& it, const nb::bytes& path) {
        save_text(it, std::string(path.c_str(), path.size()));
    });
    bind_builder(m, programs);
    bind_pipeline(m, programs);
    bind_sizes(m);
    m.def("onnx_op_names", onnx_op_names);
    m.def(
        "generate_argument",
        [](std::string_view type, const std::vector<std::size_t>& lens, std::uint64_t seed) {
            return generate_argument({type_named(type), lens}, seed);
        },
        unlocked);
    m.def("parse_onnx", read_onnx);
    m.def("parse_text", read_text, unlocked);
    m.def("find_gpus", describe_gpus);
    m.def("set_threads", set_threads);
    m.def("get_threads", get_threads);
    m.def("resolve_target", [](std::string_view name) { return make_target(name).name(); }, unlocked);
}

} // namespace
} // namespace ingot::python

NB_MODULE(_native, m) {
    // Other libraries keep tensors alive past the interpreter's end, which is no leak of Ingot's.
    nb::set_leak_warnings(false);
    ingot::python::bind_error(m);
    ingot::set_warning_handler(ingot::python::warn_in_python);
    m.attr("version") = INGOT_VERSION;
    ingot::python::bind_tensors(m);
    ingot::python::bind_executable(m);
    ingot::python::bind_sessions(m);
    ingot::python::bind_options(m);
    ingot::python::bind_program(m);
}
