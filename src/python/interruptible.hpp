#pragma once

#include <ingot/interrupt.hpp>

#include <nanobind/nanobind.h>

#include <sys/syscall.h>
#include <unistd.h>

namespace ingot::python {

/// Releases the GIL for work that may be long, and lets Python's signal handlers run and stop it meanwhile.
class interruptible {
    static void run_signal_handlers() {
        // Only the main thread runs them, so no other needs to wait for the GIL.
        if (::syscall(SYS_gettid) != ::getpid())
            return;
        const nanobind::gil_scoped_acquire locked;
        if (PyErr_CheckSignals() != 0)
            throw nanobind::python_error();
    }

    nanobind::gil_scoped_release unlocked_;
    interrupt_scope scope_{run_signal_handlers};
};

} // namespace ingot::python
