import subprocess
import sys

import pytest

from mcext._backend import REFERENCE_MODULES


@pytest.mark.unsanitized
def test_stubs_match_the_extension(tmp_path):
    modules = [f"mcext._core.{group}" for group in REFERENCE_MODULES]
    check = subprocess.run(
        [sys.executable, "-m", "mypy.stubtest", "--concise", *modules],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        check=False,
    )
    assert check.returncode == 0, check.stdout + check.stderr
