"""The `trimtab` command."""

import signal
import sys

from . import _core


def main() -> int:
    """Execute the command line, and return its exit code."""
    # Python's SIGINT handler would not run until the command had returned.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    return _core.main(["trimtab", *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
