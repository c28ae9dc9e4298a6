"""The extension: the best build for this CPU, whose kernel groups become submodules of this one."""

import os
import sys
from importlib import import_module
from importlib.util import find_spec

levels: list[str] = [
    name for name in import_module("._cpu", __name__).levels if find_spec(f"._{name}", __name__)
]
if not levels:
    raise ImportError("this build of mcext has no CPU level that this machine runs")
level: str = os.environ.get("MCEXT_ISA") or levels[-1]
if level not in levels:
    raise ImportError(f"MCEXT_ISA is {level!r}, but this build and CPU run {', '.join(levels)}")

for _name, _group in import_module(f"._{level}", __name__).groups.items():
    sys.modules[_group.__name__] = globals()[_name] = _group
