#include "src/capi/runtime/handles.hpp"

#include <algorithm>

using namespace ingot;
using namespace ingot::capi;

namespace {

const executable& held_by(const ingot_executable* handle) { return required(handle, "executable")->held; }

ingot_tensor_info describe(const tensor_info& tensor) {
    return {tensor.name.c_str(), to_c(tensor.type), tensor.sequence, tensor.optional};
}

} // namespace

ingot_status ingot_load(const char* path, int device, ingot_executable** executable) {
    return create(executable, [&] { return load(required(path, "path"), {.device = device}); });
}

ingot_status ingot_load_buffer(const void* bytes, size_t size, int device, ingot_executable** executable) {
    return create(executable, [&] { return load_buffer(bytes_of(bytes, size), {.device = device}); });
}

ingot_status ingot_executable_save(const ingot_executable* executable, const char* path) {
    return guarded([&] { held_by(executable).save(required(path, "path")); });
}

ingot_status ingot_executable_to_bytes(const ingot_executable* executable, ingot_tensor** bytes) {
    return create(bytes, [&] {
        const auto file = std::make_shared<std::string>(held_by(executable).to_bytes());
        return argument(shape(uint8_type, {file->size()}), file->data(), file);
    });
}

void ingot_executable_destroy(ingot_executable* executable) { delete executable; }

ingot_status ingot_executable_describe(const ingot_executable* executable, ingot_executable_info* info) {
    return guarded([&] {
        const ingot::executable& exe = held_by(executable);
        *required(info, "info") = {exe.target_name().c_str(), exe.inputs().size(), exe.outputs().size(),
                                   exe.kernels().size(),      exe.synchronizes(),  exe.predicts_output_shapes()};
    });
}

ingot_status ingot_executable_input(const ingot_executable* executable, size_t index, ingot_tensor_info* info) {
    return guarded([&] { *required(info, "info") = describe(item_of(held_by(executable).inputs(), index, "input")); });
}

ingot_status ingot_executable_output(const ingot_executable* executable, size_t index, ingot_tensor_info* info) {
    return guarded(
        [&] { *required(info, "info") = describe(item_of(held_by(executable).outputs(), index, "output")); });
}

ingot_status ingot_executable_metadata(const ingot_executable* executable, const char* key, const char** value) {
    return guarded([&] {
        const std::map<std::string, std::string>& metadata = held_by(executable).metadata();
        const auto found = metadata.find(required(key, "key"));
        *required(value, "value") = found != metadata.end() ? found->second.c_str() : nullptr;
    });
}

ingot_status ingot_executable_output_shapes(const ingot_executable* executable, const ingot_input* inputs,
                                            size_t input_count, ingot_shape* shapes, size_t output_count) {
    return guarded([&] {
        const std::span<ingot_shape> results = for_outputs(held_by(executable), shapes, output_count);
        std::ranges::transform(held_by(executable).output_shapes(from_c(inputs, input_count)), results.begin(), to_c);
    });
}
