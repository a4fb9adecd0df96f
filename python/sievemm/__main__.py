"""Runs the `sievemm` command, which is a program inside the package."""

import os
import signal
import sys
from pathlib import Path


def main() -> None:
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores them, and the program would inherit that
        signal.signal(number, signal.SIG_DFL)
    os.environ["SIEVEMM_PYTHON"] = sys.executable  # `compress` comes back to this Python
    os.execv(Path(__file__).parent / "bin" / "sievemm", ["sievemm", *sys.argv[1:]])


if __name__ == "__main__":
    main()
