import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from mcext import _core
from mcext._backend import REFERENCE_MODULES

# What pybind11 gives every class: its own metaclass and bookkeeping, and an __init__ that raises.
PYBIND11_NOISE = re.compile(r'metaclass differs|\.__pybind11_|__init__ .* \*args parameter "args"')


@pytest.mark.unsanitized
def test_stubs_match_the_extension(tmp_path):
    # The stubs alone, so that mypy does not read the whole package.
    stubs = tmp_path / "stubs" / "mcext" / "_core"
    only_stubs = shutil.ignore_patterns("_*")
    shutil.copytree(Path(_core.__file__).parent, stubs, ignore=only_stubs)
    for package in (stubs, stubs.parent):
        (package / "__init__.pyi").touch()
    modules = [f"mcext._core.{group}" for group in REFERENCE_MODULES]
    check = subprocess.run(
        [sys.executable, "-m", "mypy.stubtest", "--concise", *modules],
        cwd=tmp_path,
        env=os.environ | {"MYPYPATH": str(tmp_path / "stubs")},
        capture_output=True,
        text=True,
        check=False,
    )
    lines = (check.stdout + check.stderr).splitlines()
    assert lines, "stubtest did not run"
    assert [line for line in lines if not PYBIND11_NOISE.search(line)] == []
