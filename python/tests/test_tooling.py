"""The test environment: its packages, its builds, and its handling of skips."""

import os
import shutil
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import pytest
from repository import ROOT


def resolve_crate_features(*selection):
    """Return, for each crate that `selection` builds, the feature sets that it is built with."""
    options = ["--locked", "--prefix=none", "--no-dedupe", "--format={p}|{f}"]
    output = subprocess.check_output(["cargo", "tree", *options, *selection], cwd=ROOT, text=True)
    features = defaultdict(set)
    for line in filter(None, output.splitlines()):
        crate, feature_list = line.split("|")
        features[crate].add(frozenset(feature_list.split(",")) - {"default", ""})
    return features


def test_extension_reuses_crates_of_rust_tests():
    # A crate with other features is compiled a second time, and so is all that depends on it.
    tests = resolve_crate_features("--workspace", "--edges=normal,build,dev")
    extension = resolve_crate_features("--package=trimtab-python", "--edges=normal,build")
    differences = {
        crate: (feature_sets, tests[crate])
        for crate, feature_sets in extension.items()
        if not feature_sets <= tests[crate]
    }
    assert not differences, "enable the missing features in [workspace.dependencies]"


@pytest.mark.parametrize(
    ("ci", "summary"), [("true", "1 failed, 2 errors"), ("false", "3 skipped")]
)
def test_skip_is_failure_only_in_ci(ci, summary):
    for name in ("conftest.py", "repository.py"):
        shutil.copy(Path(__file__).with_name(name), name)
    Path("test_module.py").write_text("import pytest\npytest.importorskip('missing_module')")
    Path("test_functions.py").write_text(
        "import pytest\ndef test_data(data_directory): pass\ndef test_tool(): pytest.skip('tool')"
    )
    process = subprocess.run(
        [sys.executable, "-m", "pytest", "--quiet", "--continue-on-collection-errors"],
        env=os.environ | {"CI": ci, "TRIMTAB_TEST_DATA": "missing"},
        capture_output=True,
        text=True,
        check=False,
    )
    assert summary in process.stdout, process.stdout
