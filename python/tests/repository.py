"""Paths of the repository's files that several test modules use."""

import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "examples"
OVEN_LOG = EXAMPLES / "logs" / "oven.csv"
PRETRAINED = Path(__file__).with_name("pretrained")
# The `trimtab` command that the package installs.
COMMAND = Path(sys.executable).with_name("trimtab")


def read_page(file_name):
    """Return the text of the manual's page `file_name`, in any directory under `docs`."""
    (path,) = (ROOT / "docs").rglob(file_name)
    return path.read_text(encoding="utf-8")
