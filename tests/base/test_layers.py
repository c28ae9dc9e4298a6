"""Imports go one way only."""

import ast
from pathlib import Path

import pytest

import mcext

PACKAGE = Path(mcext.__file__).parent
SUBJECTS = {"rl", "es", "policy", "envs", "reference", "compat", "cli", "plot"}
MAY_IMPORT = {
    "rl": set(),
    "es": set(),
    "reference": set(),
    "envs": {"rl"},
    "policy": {"rl", "es", "reference"},  # Its Python loop also steps Gymnasium environments.
    "compat": {"rl", "es"},
    "plot": {"rl", "es", "policy", "envs"},
}


def subjects_imported_by(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom):
            names = [f"{node.module}.{alias.name}" for alias in node.names]
        else:
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        yield from (name.split(".")[1] for name in names if name.startswith("mcext."))


@pytest.mark.unsanitized
@pytest.mark.parametrize("subject", MAY_IMPORT)
def test_a_subject_imports_only_those_below_it(subject):
    forbidden = SUBJECTS - MAY_IMPORT[subject] - {subject}
    for path in (PACKAGE / subject).rglob("*.py"):
        assert not forbidden & set(subjects_imported_by(path)), path
