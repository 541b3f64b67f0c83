"""Times wardwatch beside what a user would pick instead, in one run. All input is synthetic."""

import argparse
import importlib
import platform

PARTS = ("calls", "files", "hospital", "listeners", "live", "replay", "scale")

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=PARTS, help=f"any of {', '.join(PARTS)}; by default all")
    print(f"Python {platform.python_version()} on {platform.machine()}")
    for part in parser.parse_args().parts:
        print(f"\n{part}\n\n| Work | wardwatch | Peer | Peer's time | Ratio |\n|---|---|---|---|---|")
        importlib.import_module(part).run()
