#include "src/base/stack.hpp"
#include "src/runtime/program/executable_impl.hpp"
#include "src/runtime/program/recompiler.hpp"
#include "src/runtime/session/container_session.hpp"
#include "src/runtime/session/tied_session.hpp"

#include <ingot/error.hpp>

#include <mutex>

namespace ingot {
namespace {

std::vector<shape> shapes_at(const std::vector<tensor_info>& tensors, const symbol_values& sizes) {
    std::vector<shape> shapes;
    shapes.reserve(tensors.size());
    for (const tensor_info& tensor : tensors)
        shapes.push_back(tensor.type.substitute(sizes));
    return shapes;
}

/// The outputs' shapes: what `own` gives, unless another executable serves these inputs.
template <class Inputs, class Own>
std::vector<shape> predict(const executable& owner, const Inputs& inputs, const Own& own) {
    if (!owner.predicts_output_shapes())
        fail("the outputs' shapes are known only after the call; use run or run_on_device, which make the outputs");
    const auto other = [&](const executable& exe) { return exe.output_shapes(inputs); };
    return owner.impl().recompiler != nullptr ? owner.impl().recompiler->dispatch(inputs, own, other) : own();
}

} // namespace

session::session(std::unique_ptr<session_impl> impl) : impl_(std::move(impl)) {}
session::session(session&& other) noexcept = default;
session& session::operator=(session&& other) noexcept = default;
session::~session() = default;

device_id session::device() const { return impl_->device(); }
void session::synchronize() { impl_->synchronize(); }
void session::report_fault() { impl_->report_fault(); }
argument session::allocate(const shape& s) { return impl_->allocate(s); }
argument session::to_device(const argument& host) { return impl_->to_device(host); }
argument session::to_host(const argument& on_device) { return impl_->to_host(on_device); }

std::vector<argument> session::run(const parameter_map& inputs) {
    report_fault();
    return with_large_stack([&] { return impl_->run(inputs); });
}

std::vector<argument> session::run_on_device(const parameter_map& inputs, void* stream) {
    report_fault();
    return with_large_stack([&] { return impl_->run_on_device(inputs, stream); });
}

void session::run_async(const parameter_map& inputs, const std::vector<argument>& outputs, void* stream) {
    report_fault();
    with_large_stack([&] { impl_->run_async(inputs, outputs, stream); });
}

std::vector<kernel_timing> session::profile(const parameter_map& inputs, std::size_t iterations) {
    report_fault();
    return with_large_stack([&] { return impl_->profile(inputs, iterations); });
}

/// The sessions that `eval` has made and no thread is using.
struct executable::idle_sessions {
    int device = 0;
    /// The inputs and outputs as callers see them.
    std::vector<tensor_info> inputs;
    std::vector<tensor_info> outputs;
    std::mutex mutex;
    std::vector<session> sessions;

    session take(const executable& owner) {
        if (const std::scoped_lock lock(mutex); !sessions.empty()) {
            session taken = std::move(sessions.back());
            sessions.pop_back();
            return taken;
        }
        return owner.create_session();
    }

    void give_back(session used) {
        const std::scoped_lock lock(mutex);
        sessions.push_back(std::move(used));
    }
};

executable::executable(std::shared_ptr<const executable_impl> impl, std::vector<source_file> sources)
    : impl_(std::move(impl)), idle_(std::make_shared<idle_sessions>()), sources_(std::move(sources)) {
    idle_->inputs = runtime::group_containers(impl_->inputs);
    idle_->outputs = runtime::group_containers(impl_->outputs);
}

const std::string& executable::target_name() const { return impl_->target_name; }
const std::vector<tensor_info>& executable::inputs() const { return idle_->inputs; }
const std::vector<tensor_info>& executable::outputs() const { return idle_->outputs; }
const std::vector<kernel_info>& executable::kernels() const { return impl_->kernels; }
const std::vector<slow_path>& executable::slow_paths() const { return impl_->slow_paths; }
const std::map<std::string, std::string>& executable::metadata() const { return impl_->metadata; }

std::vector<shape> executable::output_shapes(const parameter_map& inputs) const {
    return predict(*this, inputs, [&] {
        parameter_map flat;
        const bool flattens = idle_->inputs.size() != impl_->inputs.size();
        const parameter_map& given =
            flattens ? flat = runtime::flatten_containers(impl_->inputs, inputs, nullptr) : inputs;
        return shapes_at(impl_->outputs, impl_->predict_sizes(impl_->bind_sizes(given), given));
    });
}

std::vector<shape> executable::output_shapes(const std::map<std::string, shape>& inputs) const {
    return predict(*this, inputs,
                   [&] { return shapes_at(impl_->outputs, impl_->predict_sizes(impl_->bind_sizes(inputs), {})); });
}

bool executable::synchronizes() const { return impl_->synchronizes; }
bool executable::predicts_output_shapes() const {
    return impl_->predicts_output_shapes && idle_->outputs.size() == impl_->outputs.size();
}
const std::vector<tie_info>& executable::ties() const { return impl_->ties; }
const std::vector<std::string>& executable::constant_inputs() const { return impl_->constant_inputs; }

std::vector<argument> executable::eval(const parameter_map& inputs) const {
    session borrowed = idle_->take(*this);
    std::vector<argument> results = borrowed.run(inputs);
    idle_->give_back(std::move(borrowed));
    return results;
}

session executable::create_session() const { return create_session({.device = device_index()}); }

session executable::create_session(const session_options& options) const {
    std::unique_ptr<session_impl> made = with_large_stack([&] { return impl_->create_session(options); });
    if (!impl_->ties.empty())
        made = runtime::with_ties(std::move(made), impl_);
    if (runtime::has_containers(inputs()) || outputs().size() != impl_->outputs.size())
        made = runtime::with_containers(std::move(made), impl_);
    if (impl_->recompiler != nullptr)
        made = runtime::with_recompiler(std::move(made), impl_->recompiler, options);
    return session(std::move(made));
}

int executable::device_index() const { return idle_->device; }

executable executable::on_device(int index) const {
    if (index < 0)
        fail("there is no device number ", index, "; they are numbered from 0");
    executable moved(impl_, sources_);
    moved.idle_->device = index;
    return moved;
}

} // namespace ingot
