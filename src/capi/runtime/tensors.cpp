#include "src/capi/runtime/handles.hpp"

using namespace ingot;
using namespace ingot::capi;

ingot_status ingot_tensor_create(const ingot_shape* shape, ingot_tensor** tensor) {
    return create(tensor, [&] { return argument(from_c(shape)); });
}

ingot_status ingot_tensor_view(const ingot_shape* shape, const int64_t* strides, ingot_memory memory, void* data,
                               ingot_tensor** tensor) {
    return create(tensor, [&] {
        const ingot::shape s = from_c(shape);
        if (s.elements() != 0)
            required(data, "data");
        if (memory != INGOT_MEMORY_HOST && memory != INGOT_MEMORY_DEVICE)
            throw invalid_argument(to_text("there is no kind of memory ", static_cast<int>(memory)));
        const device_id where = memory == INGOT_MEMORY_HOST ? device_id{} : argument::from_device(s, data).device();
        return argument(s, data, nullptr, {strides, strides + (strides != nullptr ? s.ndim() : 0)}, where);
    });
}

ingot_status ingot_tensor_sequence(ingot_tensor* const* items, size_t count, ingot_tensor** sequence) {
    return create(sequence, [&] {
        std::vector<argument> all;
        for (const ingot_tensor* item : list_of(items, count, "items"))
            all.push_back(required(item, "an item")->held);
        return argument::sequence(std::move(all));
    });
}

void ingot_tensor_destroy(ingot_tensor* tensor) { delete tensor; }

ingot_status ingot_tensor_shape(const ingot_tensor* tensor, ingot_shape* shape) {
    return guarded([&] { *required(shape, "shape") = to_c(required(tensor, "tensor")->held.get_shape()); });
}

ingot_status ingot_tensor_strides(const ingot_tensor* tensor, const int64_t** strides) {
    return guarded([&] { *required(strides, "strides") = required(tensor, "tensor")->held.strides().data(); });
}

ingot_status ingot_tensor_data(const ingot_tensor* tensor, void** data) {
    return guarded([&] { *required(data, "data") = required(tensor, "tensor")->held.data(); });
}

ingot_status ingot_tensor_item_count(const ingot_tensor* sequence, size_t* count) {
    return guarded([&] { *required(count, "count") = required(sequence, "sequence")->held.items().size(); });
}

ingot_status ingot_tensor_item(const ingot_tensor* sequence, size_t index, ingot_tensor** item) {
    return create(item, [&] { return item_of(required(sequence, "sequence")->held.items(), index, "item"); });
}
