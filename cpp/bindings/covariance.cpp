#include "bindings/strategy.hpp"

namespace mcext {
namespace {

void bind(py::module_& module) { bind_strategy_base(module); }

const KernelGroup kGroup("covariance", bind);

}  // namespace
}  // namespace mcext
