"""Runs code in a fresh interpreter."""

import os
import subprocess
import sys
import textwrap


def run_python(code, **environment):
    """What `code` prints. It must exit with status 0."""
    finished = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code)],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=120,
        check=False,
    )
    assert finished.returncode == 0, finished.stderr
    return finished.stdout.strip()
