// Tells which levels this CPU runs, before any code compiled for one of them is loaded.
#include <pybind11/pybind11.h>

PYBIND11_MODULE(_cpu, module) {
  pybind11::list levels;
  levels.append("baseline");
#ifdef __x86_64__
  // Feature by feature, since Clang knows the levels' names only from version 18.
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
      __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2")) {
    levels.append("v3");
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
        __builtin_cpu_supports("avx512cd") && __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512vl")) {
      levels.append("v4");
    }
  }
#endif
  module.attr("levels") = levels;
}
