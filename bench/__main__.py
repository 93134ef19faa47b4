"""Run the benchmarks: all the quick ones, or those named."""

import argparse
import os
import platform
import time
from importlib import import_module
from pathlib import Path

from bench import data

QUICK = (
    "defaults",
    "pairs",
    "ablation",
    "learning",
    "streams",
    "conversations",
    "load",
    "load.overload",
    "load.growth",
    "writers",
    "purge",
    "prefix",
    "meaning",
    "startup",
    "agent_memory",
)
# These fill large stores, install other packages or run long.
NAMES = (*QUICK, "soak", "eviction", "bot", "store", "rivals", "proxy", "scale")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of: {', '.join(NAMES)}")
    parser.add_argument("--all", action="store_true", help="the slow ones too")
    parser.add_argument("--data", type=Path, default=data.folder, help="the evaluation data (default: %(default)s)")
    parser.add_argument("--long", action="store_true", help="whole data sets and the largest sizes")
    arguments = parser.parse_args()
    for unknown in set(arguments.names) - set(NAMES):
        parser.error(f"no benchmark is named {unknown!r}")
    data.folder, data.long = arguments.data, arguments.long

    print(f"Python {platform.python_version()} on {platform.machine()}, {os.cpu_count()} cores")
    print(data.report())
    for name in arguments.names or (NAMES if arguments.all else QUICK):
        started = time.monotonic()
        try:
            import_module(f"bench.{name}").run()
        except data.MissingDataError as error:
            print(f"\n{name}: not run. {error}")
        else:
            print(f"({time.monotonic() - started:.0f} s)")


if __name__ == "__main__":
    main()
