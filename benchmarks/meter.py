"""Time and peak memory. As a script, it runs a command and writes what that cost: `meter.py OUT COMMAND...`.

A process inherits its parent's peak memory, so the parent must be as small as this script.
"""

import json
import resource
import subprocess
import sys
import time
from pathlib import Path


class Meter:
    """Counts from its making. The peak is that of the process's whole life."""

    def __init__(self, who: int = resource.RUSAGE_SELF) -> None:
        self._who = who
        self._began, self._before = time.perf_counter(), resource.getrusage(who)

    def read(self) -> dict[str, float]:
        now, before = resource.getrusage(self._who), self._before
        return {
            "seconds": round(time.perf_counter() - self._began, 2),
            "cpu_seconds": round(now.ru_utime + now.ru_stime - before.ru_utime - before.ru_stime, 2),
            "peak_gb": round(now.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9, 2),
        }


if __name__ == "__main__":
    meter = Meter(resource.RUSAGE_CHILDREN)
    code = subprocess.call(sys.argv[2:])
    Path(sys.argv[1]).write_text(json.dumps(meter.read()))
    sys.exit(code)
