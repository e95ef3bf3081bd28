"""The `ingot` command of the wheel, which is the driver beside this file."""

import os
import signal
import sys
from pathlib import Path


def main() -> None:
    driver = Path(__file__).parent / "bin" / "ingot"
    if not driver.exists():
        sys.exit("error: only the wheel has the driver; in a checkout, run tools/ingot")
    # A new program would go on ignoring what Python ignores.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execv(driver, [str(driver), *sys.argv[1:]])


if __name__ == "__main__":
    main()
