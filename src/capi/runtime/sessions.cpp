#include "src/capi/runtime/handles.hpp"

#include <algorithm>

using namespace ingot;
using namespace ingot::capi;

struct ingot_session {
    executable owner;
    session held;
};

namespace {

session& held_by(ingot_session* handle) { return required(handle, "session")->held; }

/// Gives the caller a handle for each output, or for none.
template <class Run>
ingot_status make_outputs(ingot_session* handle, ingot_tensor** outputs, std::size_t count, const Run& run) {
    return guarded([&] {
        std::ranges::fill(list_of(outputs, count, "outputs"), nullptr);
        const std::span<ingot_tensor*> places = for_outputs(required(handle, "session")->owner, outputs, count);
        std::vector<std::unique_ptr<ingot_tensor>> made;
        for (const argument& result : run(handle->held)) {
            const bool is_absent = handle->owner.outputs()[made.size()].optional && result.is_none();
            made.push_back(is_absent ? nullptr : std::make_unique<ingot_tensor>(ingot_tensor{result}));
        }
        std::ranges::transform(made, places.begin(), [](auto& tensor) { return tensor.release(); });
    });
}

} // namespace

ingot_status ingot_session_create(const ingot_executable* executable, int device, ingot_session** session) {
    return create(session, [&] {
        const ingot::executable& exe = required(executable, "executable")->held;
        return ingot_session{exe,
                             exe.create_session({.device = device == INGOT_OWN_DEVICE ? exe.device_index() : device})};
    });
}

void ingot_session_destroy(ingot_session* session) { delete session; }

ingot_status ingot_session_run(ingot_session* session, const ingot_input* inputs, size_t input_count,
                               ingot_tensor** outputs, size_t output_count) {
    return make_outputs(session, outputs, output_count,
                        [&](ingot::session& s) { return s.run(from_c(inputs, input_count)); });
}

ingot_status ingot_session_run_on_device(ingot_session* session, const ingot_input* inputs, size_t input_count,
                                         ingot_tensor** outputs, size_t output_count, void* stream) {
    return make_outputs(session, outputs, output_count,
                        [&](ingot::session& s) { return s.run_on_device(from_c(inputs, input_count), stream); });
}

ingot_status ingot_session_run_async(ingot_session* session, const ingot_input* inputs, size_t input_count,
                                     ingot_tensor* const* outputs, size_t output_count, void* stream) {
    return guarded([&] {
        std::vector<argument> targets;
        for (const ingot_tensor* output : for_outputs(required(session, "session")->owner, outputs, output_count))
            targets.push_back(required(output, "an output")->held);
        session->held.run_async(from_c(inputs, input_count), targets, stream);
    });
}

ingot_status ingot_session_synchronize(ingot_session* session) {
    return guarded([&] { held_by(session).synchronize(); });
}

ingot_status ingot_session_allocate(ingot_session* session, const ingot_shape* shape, ingot_tensor** tensor) {
    return create(tensor, [&] { return held_by(session).allocate(from_c(shape)); });
}

ingot_status ingot_session_to_device(ingot_session* session, const ingot_tensor* host, ingot_tensor** tensor) {
    return create(tensor, [&] { return held_by(session).to_device(required(host, "host")->held); });
}

ingot_status ingot_session_to_host(ingot_session* session, const ingot_tensor* on_device, ingot_tensor** tensor) {
    return create(tensor, [&] { return held_by(session).to_host(required(on_device, "on_device")->held); });
}
