// The one parallel loop, and the way that long work hears of Ctrl-C and reports its progress.
#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>

namespace mcext {

bool has_openmp();

// The CPUs that the affinity mask, the cgroup quota and OMP_NUM_THREADS leave to this process.
int default_threads();

// The threads worth starting for about `nanoseconds` of serial work: 1 when it is small.
// `requested` is the user's limit, or 0 for the default.
int team_size(int requested, double nanoseconds);

// Watches the work that its thread starts, for as long as it lives.
class Monitor {
 public:
  Monitor();
  virtual ~Monitor();
  Monitor(const Monitor&) = delete;
  Monitor& operator=(const Monitor&) = delete;

  void advance(std::uint64_t units) { done_.fetch_add(units, std::memory_order_relaxed); }
  void poll_if_due();

 private:
  // Called on the monitor's own thread, about 20 times a second. Throws to stop the work.
  virtual void poll(std::uint64_t done) = 0;

  Monitor* outer_;
  std::atomic<std::uint64_t> done_ = 0;
  std::chrono::steady_clock::time_point next_poll_;
};

// Throws after Ctrl-C, or once another task of the same loop has thrown. It takes about 30 ns, on
// any thread. Loops call it between tasks; a task that may be long must call it too.
void check_interrupt();

// Adds to the progress that the monitor reports, from any thread.
void advance(std::uint64_t units);

void run_in_team(std::size_t tasks, int team, const std::function<void(std::size_t, int)>& body);

// Calls body(task, worker) for each task, handed out in order to workers 0 to team - 1. The first
// exception stops the loop and is rethrown. A loop inside another runs serially, as worker 0.
template <class Body>
void parallel_for(std::size_t tasks, int team, const Body& body) {
  if (team > 1 && tasks > 1) return run_in_team(tasks, team, std::cref(body));
  for (std::size_t task = 0; task < tasks; ++task) {
    if (task > 0) check_interrupt();
    body(task, 0);
  }
}

}  // namespace mcext
