// The entry point of one CPU level's module, which CMake names.
#include "bindings/common.hpp"

PYBIND11_MODULE(MCEXT_MODULE, module) {
  pybind11::dict groups;
  for (const mcext::KernelGroup* group : mcext::KernelGroup::all()) {
    pybind11::module_ submodule = module.def_submodule(group->name);
    // Names that pickles and messages show must not depend on the level.
    submodule.attr("__name__") = std::string("mcext._core.") + group->name;
    group->bind(submodule);
    groups[group->name] = submodule;
  }
  module.attr("groups") = groups;
}
