#include "tensors.hpp"

#include <ingot/device.hpp>
#include <ingot/error.hpp>

#include <dlpack/dlpack.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <array>

namespace nb = nanobind;

namespace ingot::python {
namespace {

struct type_names {
    element_type type;
    std::string_view python;
    /// DLPack's DLDataTypeCode. Those of bool and FP8 are newer than Debian's header.
    std::uint8_t code;
};

/// DLPack packs the types of fewer than 8 bits, and Ingot does not.
constexpr std::uint8_t no_code = 0xff;

constexpr std::array<type_names, 25> types = {{
    {float_type, "float32", kDLFloat},
    {half_type, "float16", kDLFloat},
    {bf16_type, "bfloat16", kDLBfloat},
    {double_type, "float64", kDLFloat},
    {int64_type, "int64", kDLInt},
    {int32_type, "int32", kDLInt},
    {int16_type, "int16", kDLInt},
    {int8_type, "int8", kDLInt},
    {uint64_type, "uint64", kDLUInt},
    {uint32_type, "uint32", kDLUInt},
    {uint16_type, "uint16", kDLUInt},
    {uint8_type, "uint8", kDLUInt},
    {bool_type, "bool", 6},
    {fp8e4m3fn_type, "float8_e4m3fn", 10},
    {fp8e4m3fnuz_type, "float8_e4m3fnuz", 11},
    {fp8e5m2_type, "float8_e5m2", 12},
    {fp8e5m2fnuz_type, "float8_e5m2fnuz", 13},
    {fp8e8m0_type, "float8_e8m0fnu", 14},
    {fp6e2m3_type, "float6_e2m3fn", no_code},
    {fp6e3m2_type, "float6_e3m2fn", no_code},
    {fp4e2m1_type, "float4_e2m1fn", no_code},
    {int4_type, "int4", no_code},
    {uint4_type, "uint4", no_code},
    {int2_type, "int2", no_code},
    {uint2_type, "uint2", no_code},
}};

const type_names& names_of(element_type type) {
    const auto* found = std::ranges::find(types, type, &type_names::type);
    if (found == types.end())
        fail("Python has no element type for ", type);
    return *found;
}

/// Python names a device as DLPack does, by a DLDeviceType and an index.
device_id device_from(int type, int index) {
    if (type == kDLCPU || type == kDLCUDAHost || type == kDLROCMHost)
        return {};
    if (type == kDLCUDA || type == kDLCUDAManaged)
        return {device_kind::cuda, index};
    if (type == kDLROCM)
        return {device_kind::hip, index};
    fail("Ingot cannot use memory of DLPack's device type ", type);
}

DLDevice to_dlpack(device_id where) {
    if (where.kind == device_kind::cpu)
        return {kDLCPU, 0};
    return {where.kind == device_kind::cuda ? kDLCUDA : kDLROCM, where.index};
}

using sizes = std::vector<std::int64_t>;

argument view_address(std::string_view type, const sizes& lens, sizes strides, std::uintptr_t address, int device_type,
                      int index) {
    return {shape(type_named(type), lens), reinterpret_cast<void*>(address), nullptr, std::move(strides),
            device_from(device_type, index)};
}

/// Asks for no format, which NumPy cannot give for the types of ml_dtypes. Strides are whole elements.
argument view_buffer(nb::handle array, std::string_view type) {
    Py_buffer view;
    if (PyObject_GetBuffer(array.ptr(), &view, PyBUF_STRIDES) != 0)
        throw nb::python_error();
    const std::unique_ptr<Py_buffer, void (*)(Py_buffer*)> release(&view, PyBuffer_Release);

    sizes strides(view.strides, view.strides + view.ndim);
    for (std::int64_t& stride : strides)
        stride /= view.itemsize;
    return {shape(type_named(type), sizes(view.shape, view.shape + view.ndim)), view.buf, nullptr, std::move(strides)};
}

/// Other sizes at the same strides, from `offset` elements on. The caller knows that the memory is there.
argument view_part(const argument& whole, const sizes& lens, std::int64_t offset) {
    const element_type type = whole.get_shape().type();
    return {shape(type, lens), whole.data() + (offset * static_cast<std::int64_t>(size_of(type))), whole.owner(),
            whole.strides(), whole.device()};
}

/// DLPack 1's DLManagedTensorVersioned, which is newer than Debian's header.
struct versioned_tensor {
    static constexpr std::uint64_t read_only = 1;
    static constexpr std::uint64_t is_copied = 2;

    std::uint32_t major = 1;
    std::uint32_t minor = 1;
    void* manager_ctx = nullptr;
    void (*deleter)(versioned_tensor*) = nullptr;
    std::uint64_t flags = 0;
    DLTensor dl_tensor = {.device = {kDLCPU}};
};

template <class Managed>
constexpr bool is_versioned = std::is_same_v<Managed, versioned_tensor>;
template <class Managed>
constexpr const char* fresh_capsule = is_versioned<Managed> ? "dltensor_versioned" : "dltensor";

/// A consumer renames the capsule, and then calls the deleter itself.
template <class Managed>
std::shared_ptr<Managed> consume(nb::handle capsule) {
    auto* managed = static_cast<Managed*>(PyCapsule_GetPointer(capsule.ptr(), fresh_capsule<Managed>));
    if (managed == nullptr)
        throw nb::python_error();
    PyCapsule_SetName(capsule.ptr(), is_versioned<Managed> ? "used_dltensor_versioned" : "used_dltensor");
    return {managed, [](Managed* done) {
                if (done->deleter != nullptr)
                    done->deleter(done);
            }};
}

argument view_dlpack(const DLTensor& tensor, const std::shared_ptr<const void>& owner) {
    const auto* names = std::ranges::find_if(types, [&](const type_names& it) {
        return it.code != no_code && it.code == tensor.dtype.code && size_of(it.type) * 8 == tensor.dtype.bits &&
               tensor.dtype.lanes == 1;
    });
    if (names == types.end())
        fail("Ingot has no element type for DLPack's code ", +tensor.dtype.code, " of ", +tensor.dtype.bits, " bits");
    return {shape(names->type, sizes(tensor.shape, tensor.shape + tensor.ndim)),
            static_cast<char*>(tensor.data) + tensor.byte_offset, owner,
            tensor.strides != nullptr ? sizes(tensor.strides, tensor.strides + tensor.ndim) : sizes(),
            device_from(tensor.device.device_type, tensor.device.device_id)};
}

/// Also gives whether the tensor must not be written. What is written to a copy would be lost.
std::pair<argument, bool> from_capsule(nb::handle capsule) {
    if (PyCapsule_IsValid(capsule.ptr(), fresh_capsule<versioned_tensor>) == 0) {
        const auto managed = consume<DLManagedTensor>(capsule);
        return {view_dlpack(managed->dl_tensor, managed), false};
    }
    const auto managed = consume<versioned_tensor>(capsule);
    if (managed->major != 1)
        fail("it has version ", managed->major, " of DLPack, and Ingot knows version 1");
    return {view_dlpack(managed->dl_tensor, managed),
            (managed->flags & (versioned_tensor::read_only | versioned_tensor::is_copied)) != 0};
}

/// Lends a tensor, until the consumer calls the deleter.
template <class Managed>
struct exported_tensor {
    argument tensor;
    sizes lens;
    sizes strides;
    Managed managed;

    explicit exported_tensor(const argument& source)
        : tensor(source), lens(source.get_shape().lens().begin(), source.get_shape().lens().end()),
          strides(source.strides()) {
        const element_type type = source.get_shape().type();
        managed.dl_tensor = {.data = source.data(),
                             .device = to_dlpack(source.device()),
                             .ndim = static_cast<int>(lens.size()),
                             .dtype = {names_of(type).code, static_cast<std::uint8_t>(size_of(type) * 8), 1},
                             .shape = lens.data(),
                             .strides = strides.data()};
        managed.manager_ctx = this;
        managed.deleter = [](Managed* done) { delete static_cast<exported_tensor*>(done->manager_ctx); };
    }
};

template <class Managed>
nb::object to_capsule(const argument& tensor) {
    if (const type_names& names = names_of(tensor.get_shape().type()); names.code == no_code)
        fail("a tensor of ", names.python, " cannot pass through DLPack; take it as a NumPy array");
    auto exported = std::make_unique<exported_tensor<Managed>>(tensor);
    PyObject* capsule = PyCapsule_New(&exported->managed, fresh_capsule<Managed>, [](PyObject* dying) {
        if (PyCapsule_IsValid(dying, fresh_capsule<Managed>) != 0)
            consume<Managed>(dying);
    });
    if (capsule == nullptr)
        throw nb::python_error();
    std::ignore = exported.release();
    return nb::steal(capsule);
}

} // namespace

std::string_view python_name(element_type type) { return names_of(type).python; }

element_type type_named(std::string_view name) {
    const auto* found = std::ranges::find(types, name, &type_names::python);
    if (found == types.end())
        fail("Ingot has no element type ", name);
    return found->type;
}

void bind_tensors(nb::module_& m) {
    const nb::call_guard<nb::gil_scoped_release> unlocked;
    nb::class_<argument>(m, "Argument")
        .def_prop_ro("dtype", [](const argument& it) { return python_name(it.get_shape().type()); })
        .def_prop_ro("shape", [](const argument& it) { return it.get_shape().lens(); })
        .def_prop_ro("address", [](const argument& it) { return reinterpret_cast<std::uintptr_t>(it.data()); })
        .def_prop_ro("device",
                     [](const argument& it) {
                         const DLDevice where = to_dlpack(it.device());
                         return nb::make_tuple(static_cast<int>(where.device_type), where.device_id);
                     })
        .def_prop_ro("strides", &argument::strides)
        .def_prop_ro("is_sequence", &argument::is_sequence)
        .def_prop_ro("is_none", &argument::is_none)
        .def_prop_ro("is_contiguous", &argument::is_contiguous)
        .def("items", &argument::items)
        .def("view", view_part)
        .def("to_capsule",
             [](const argument& it, bool versioned) {
                 return versioned ? to_capsule<versioned_tensor>(it) : to_capsule<DLManagedTensor>(it);
             })
        .def(
            "to_device",
            [](const argument& it, int device_type, int index) {
                return to_device(it, device_from(device_type, index));
            },
            unlocked)
        .def("to_host", [](const argument& it) { return to_host(it); }, unlocked);

    nb::list names;
    for (const type_names& it : types)
        names.append(it.python);
    m.attr("type_names") = names;

    m.def("view_address", view_address);
    m.def("view_buffer", view_buffer, nb::keep_alive<0, 1>());
    m.def("make_sequence", &argument::sequence);
    m.def("from_capsule", from_capsule);
    m.def(
        "allocate",
        [](std::string_view type, const sizes& lens, int device_type, int index) {
            return allocate(shape(type_named(type), lens), device_from(device_type, index));
        },
        unlocked);
}

} // namespace ingot::python
