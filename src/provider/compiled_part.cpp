#include "src/provider/compiled_part.hpp"

#include "src/provider/graphs.hpp"

#include <algorithm>

namespace ingot::provider {
namespace {

std::optional<std::size_t> position_of(Ort::ConstValueInfo value, const std::vector<Ort::ConstValueInfo>& among) {
    const auto found = std::ranges::find(among, value.GetName(), [](Ort::ConstValueInfo it) { return it.GetName(); });
    return found != among.end() ? std::optional<std::size_t>{found - among.begin()} : std::nullopt;
}

} // namespace

compiled_part::compiled_part(executable exe, Ort::ConstNode fused, const std::vector<Ort::ConstValueInfo>& inputs,
                             const std::vector<Ort::ConstValueInfo>& outputs, const settings& given)
    : OrtNodeComputeInfo{}, exe_(std::move(exe)), settings_(&given) {
    if (inputs.size() != exe_.inputs().size() || outputs.size() != exe_.outputs().size())
        fail("it has ", inputs.size(), " inputs and ", outputs.size(), " outputs, but its executable has ",
             exe_.inputs().size(), " and ", exe_.outputs().size());
    if (given.device->is_gpu() && make_target(exe_.target_name()).family() != given.compiled_for.family())
        fail("its executable is for ", exe_.target_name(), ", which ", given.device->name, " cannot run");
    const std::vector<Ort::ConstValueInfo> passed = fused.GetInputs();
    const std::vector<Ort::ConstValueInfo> wanted = fused.GetOutputs();
    for (const Ort::ConstValueInfo input : inputs)
        inputs_.push_back(position_of(input, passed).value());
    for (const Ort::ConstValueInfo result : outputs)
        outputs_.push_back(position_of(result, wanted));

    ort_version_supported = ORT_API_VERSION;
    CreateState = [](OrtNodeComputeInfo*, OrtNodeComputeContext*, void** state) -> OrtStatus* {
        *state = nullptr;
        return nullptr;
    };
    ReleaseState = [](OrtNodeComputeInfo*, void*) {};
    Compute = [](OrtNodeComputeInfo* self, void*, OrtKernelContext* context) {
        return as_status([&] { static_cast<compiled_part*>(self)->compute(Ort::KernelContext{context}); });
    };
}

void compiled_part::compute(Ort::KernelContext context) {
    std::unique_lock lock(mutex_);
    if (idle_.empty())
        idle_.push_back(exe_.create_session());
    session taken = std::move(idle_.back());
    idle_.pop_back();
    lock.unlock();
    run(taken, context);
    lock.lock();
    idle_.push_back(std::move(taken));
}

std::optional<argument> compiled_part::output(Ort::KernelContext context, std::size_t number, const shape& s) const {
    if (!outputs_[number])
        return std::nullopt;
    const std::vector<std::size_t>& lens = s.lens();
    Ort::UnownedValue tensor =
        context.GetOutput(*outputs_[number], std::vector<std::int64_t>(lens.begin(), lens.end()));
    if (const element_type type = element_type_of(tensor.GetTensorTypeAndShapeInfo().GetElementType());
        type != s.type())
        fail("output '", exe_.outputs()[number].name, "' is of ", s.type(), ", but the model says ", type);
    void* data = tensor.GetTensorMutableRawData();
    if (data == nullptr && s.elements() != 0)
        fail("there is no memory for output '", exe_.outputs()[number].name, "', which is ", s);
    return argument{s, data, nullptr, {}, place_of(tensor)};
}

device_id compiled_part::place_of(const OrtValue* tensor) const {
    const offered_device& own = *settings_->device;
    const OrtMemoryDevice* place = Ort::GetEpApi().Value_GetMemoryDevice(tensor);
    if (own.holds(place))
        return own.device->id();
    if (Ort::GetEpApi().MemoryDevice_GetDeviceType(place) != OrtMemoryInfoDeviceType_CPU)
        fail("a tensor lies on another device than ", own.name);
    return {};
}

void compiled_part::run(session& s, Ort::KernelContext context) const {
    runtime::device& device = *settings_->device->device;
    parameter_map inputs;
    for (std::size_t i = 0; i < inputs_.size(); ++i) {
        const Ort::ConstValue tensor = context.GetInput(inputs_[i]);
        const Ort::TensorTypeAndShapeInfo info = tensor.GetTensorTypeAndShapeInfo();
        inputs.emplace(exe_.inputs()[i].name, argument{shape{element_type_of(info.GetElementType()), info.GetShape()},
                                                       const_cast<void*>(tensor.GetTensorRawData()),
                                                       nullptr,
                                                       {},
                                                       place_of(tensor)});
    }

    const bool shares_memory = s.device() == device.id();
    if (shares_memory && exe_.predicts_output_shapes()) {
        std::vector<argument> outputs;
        for (const shape& each : exe_.output_shapes(inputs)) {
            std::optional<argument> place = output(context, outputs.size(), each);
            outputs.push_back(place ? std::move(*place) : s.allocate(each));
        }
        s.run_async(inputs, outputs, settings_->stream);
        s.synchronize();
        return;
    }

    const std::vector<argument> results = shares_memory ? s.run_on_device(inputs, settings_->stream) : s.run(inputs);
    s.synchronize();
    for (std::size_t i = 0; i < results.size(); ++i)
        if (const std::optional<argument> place = output(context, i, results[i].get_shape()))
            device.copy(place->data(), results[i].data(), results[i].get_shape().bytes(), settings_->stream);
    device.wait(settings_->stream);
}

} // namespace ingot::provider
