#include "sessions.hpp"

#include "call_frame.hpp"
#include "interruptible.hpp"

#include <ingot/executable.hpp>
#include <ingot/result_allocator.hpp>

#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <mutex>

namespace nb = nanobind;

namespace ingot::python {
namespace {

/// A session that any thread may use, one after another. The lock is only taken without the GIL.
struct locked_session {
    session held;
    /// A signal handler may call `synchronize` from within a run.
    std::recursive_mutex mutex;
};

/// Sessions that a caller cannot tell apart, since each call takes whichever is idle. So a call on one reports the
/// faults of all. Copies share it.
class session_group {
public:
    void add(locked_session* member) const {
        const std::scoped_lock lock(list_->mutex);
        list_->members.push_back(member);
    }

    void remove(locked_session* member) const {
        const std::scoped_lock lock(list_->mutex);
        std::erase(list_->members, member);
    }

    /// A session that is in use is passed over: the call on it reports its fault.
    void report_faults(const locked_session* except) const {
        const std::scoped_lock lock(list_->mutex);
        for (locked_session* member : list_->members)
            if (member != except)
                if (const std::unique_lock idle(member->mutex, std::try_to_lock); idle)
                    member->held.report_fault();
    }

private:
    struct list {
        std::mutex mutex;
        std::vector<locked_session*> members;
    };
    std::shared_ptr<list> list_ = std::make_shared<list>();
};

/// `make` takes a number of bytes, and gives a tensor that has `data_ptr`. The memory keeps that tensor alive.
std::shared_ptr<char> allocate_by(nb::handle make, std::size_t bytes) {
    const nb::gil_scoped_acquire locked;
    nb::object tensor = make(bytes);
    char* data = reinterpret_cast<char*>(nb::cast<std::uintptr_t>(tensor.attr("data_ptr")()));
    return {data, [owner = tensor.release()](char* /*data*/) {
                if (!nb::is_alive())
                    return;
                const nb::gil_scoped_acquire relocked;
                owner.dec_ref();
            }};
}

class shared_session {
public:
    shared_session(const executable& owner, int device, session_group group)
        : session_{owner.create_session({.device = device})}, group_(std::move(group)) {
        group_.add(&session_);
    }
    shared_session(const shared_session&) = delete;
    shared_session& operator=(const shared_session&) = delete;
    ~shared_session() { group_.remove(&session_); }

    void run(const parameter_map& inputs, const std::vector<argument>& outputs, std::uintptr_t stream, bool wait) {
        const std::unique_lock lock = begin_call();
        session_.held.run_async(inputs, outputs, reinterpret_cast<void*>(stream));
        if (wait)
            session_.held.synchronize();
    }

    void run_at(call_frame& frame, const std::vector<std::uintptr_t>& inputs,
                const std::vector<std::uintptr_t>& outputs, std::uintptr_t stream, bool wait) {
        frame.move_to(inputs, outputs);
        run(frame.inputs(), frame.outputs(), stream, wait);
    }

    std::vector<argument> run_to_new(const parameter_map& inputs, std::uintptr_t stream, bool on_device) {
        const std::unique_lock lock = begin_call();
        return on_device ? session_.held.run_on_device(inputs, reinterpret_cast<void*>(stream))
                         : session_.held.run(inputs);
    }

    std::vector<argument> run_to_allocated(const parameter_map& inputs, std::uintptr_t stream, nb::handle make) {
        const result_allocator_scope scope{[make](std::size_t bytes) { return allocate_by(make, bytes); }};
        return run_to_new(inputs, stream, true);
    }

    void synchronize() {
        const std::scoped_lock lock(session_.mutex);
        session_.held.synchronize();
    }

    std::vector<kernel_timing> profile(const parameter_map& inputs, std::size_t iterations) {
        const std::unique_lock lock = begin_call();
        return session_.held.profile(inputs, iterations);
    }

private:
    std::unique_lock<std::recursive_mutex> begin_call() {
        group_.report_faults(&session_);
        return std::unique_lock(session_.mutex);
    }

    locked_session session_;
    session_group group_;
};

} // namespace

void bind_sessions(nb::module_& m) {
    const nb::call_guard<interruptible> unlocked;
    nb::class_<session_group>(m, "SessionGroup").def(nb::init<>());
    nb::class_<call_frame>(m, "CallFrame")
        .def(nb::init<const std::vector<std::string>&>())
        .def("set_input", &call_frame::set_input)
        .def("fit_outputs", &call_frame::fit_outputs);
    nb::class_<shared_session>(m, "Session")
        .def(nb::init<const executable&, int, session_group>(), unlocked)
        .def("run", &shared_session::run, unlocked)
        .def("run_at", &shared_session::run_at, unlocked)
        .def("run_to_new", &shared_session::run_to_new, unlocked)
        .def("run_to_allocated", &shared_session::run_to_allocated, unlocked)
        .def("synchronize", &shared_session::synchronize, unlocked)
        .def("profile", &shared_session::profile, unlocked);
}

} // namespace ingot::python
