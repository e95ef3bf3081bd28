#include "src/verify/workers.hpp"

#include <ingot/error.hpp>

#include <atomic>
#include <csignal>
#include <cstring>
#include <iostream>
#include <map>
#include <memory>

#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

namespace ingot::verification {
namespace {

constexpr unsigned seconds_for_a_job = 900;
constexpr std::size_t no_job = ~std::size_t{0};

/// Counters in memory that parent and children share.
class shared_counters {
public:
    shared_counters(std::size_t workers, std::size_t jobs) : workers_(workers) {
        const std::size_t bytes = (1 + workers + jobs) * sizeof(std::size_t);
        void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
        if (memory == MAP_FAILED)
            fail("cannot map memory for the worker processes: ", std::strerror(errno));
        words_ = {static_cast<std::size_t*>(memory), [bytes](std::size_t* words) { munmap(words, bytes); }};
    }

    std::atomic_ref<std::size_t> next_job() const { return word(0); }
    std::atomic_ref<std::size_t> job_of(std::size_t worker) const { return word(1 + worker); }
    std::atomic_ref<std::size_t> passed(std::size_t job) const { return word(1 + workers_ + job); }

private:
    std::atomic_ref<std::size_t> word(std::size_t i) const { return std::atomic_ref(words_.get()[i]); }

    std::size_t workers_;
    std::shared_ptr<std::size_t> words_;
};

[[noreturn]] void work(const shared_counters& counters, std::size_t worker, std::size_t count,
                       const std::function<bool(std::size_t)>& job) noexcept {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    for (std::size_t i = counters.next_job()++; i < count; i = counters.next_job()++) {
        counters.job_of(worker) = i;
        alarm(seconds_for_a_job);
        const bool passed = job(i);
        std::cout.flush();
        counters.job_of(worker) = no_job;
        if (!passed)
            break;
        counters.passed(i) = 1;
    }
    _exit(0);
}

std::string describe_end(int status) {
    if (!WIFSIGNALED(status))
        return to_text("exited with status ", WEXITSTATUS(status));
    if (WTERMSIG(status) == SIGALRM)
        return to_text("did not finish in ", seconds_for_a_job, " seconds");
    return to_text("crashed: ", strsignal(WTERMSIG(status)));
}

} // namespace

std::size_t available_cores() {
    cpu_set_t cores;
    return sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
}

std::vector<std::size_t> run_in_workers(std::size_t count, std::size_t workers,
                                        const std::function<bool(std::size_t)>& job,
                                        const std::function<void(std::size_t, const std::string&)>& report_crash) {
    const shared_counters counters(workers, count);
    std::map<pid_t, std::size_t> running;
    const auto start = [&](std::size_t worker) {
        counters.job_of(worker) = no_job;
        std::cout.flush();
        const pid_t child = fork();
        if (child < 0)
            fail("cannot start a worker process: ", std::strerror(errno));
        if (child == 0)
            work(counters, worker, count, job);
        running[child] = worker;
    };
    for (std::size_t worker = 0; worker < std::min(workers, count); ++worker)
        start(worker);
    while (!running.empty()) {
        int status = 0;
        const pid_t child = wait(&status);
        if (child < 0 && errno != EINTR)
            fail("lost the worker processes: ", std::strerror(errno));
        const auto ended = running.extract(child);
        if (!ended)
            continue;
        if (const std::size_t unfinished = counters.job_of(ended.mapped()); unfinished != no_job)
            report_crash(unfinished, describe_end(status));
        if (counters.next_job() < count)
            start(ended.mapped());
    }
    std::vector<std::size_t> failed;
    for (std::size_t i = 0; i < count; ++i) {
        if (counters.passed(i) == 0)
            failed.push_back(i);
    }
    return failed;
}

bool run_in_child(const std::function<bool()>& job, const std::string& named) {
    const auto report_crash = [&](std::size_t, const std::string& how) {
        if (!named.empty())
            std::cerr << named << ' ' << how << '\n';
    };
    return run_in_workers(1, 1, [&](std::size_t) { return job(); }, report_crash).empty();
}

} // namespace ingot::verification
