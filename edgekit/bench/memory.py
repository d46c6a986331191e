"""Peak memory, measured in a process that holds one model and nothing else."""

import json
import re
import subprocess
import sys
from pathlib import Path

from edgekit.bench.subjects import Subject
from edgekit.core.errors import EdgekitError
from edgekit.core.images import Size
from edgekit.runtime.trt import TensorRtRunner
from edgekit.synth.generate import example_board

STATUS = Path("/proc/self/status")  # getrusage would report the parent's peak, which a child inherits.
MIB = 2**20


def peak_memory(path: Path, threads: int | None, runtime: str | None, size: Size, batch: int) -> dict[str, float]:
    """Return `peak_mib`, the process's resident memory, and `gpu_mib` if a GPU ran it. Linux only."""
    if not STATUS.exists():
        return {}
    request = json.dumps([str(path), threads, runtime, size, batch])
    child = subprocess.run([sys.executable, "-m", __name__, request], capture_output=True, text=True)
    if child.returncode:
        cause = child.stderr.strip().rpartition("\n")[2] or f"exit status {child.returncode}"
        raise EdgekitError(f"measuring the memory of {path} failed ({cause}); pass --no-memory to skip that")
    return json.loads(child.stdout.splitlines()[-1])


def _measure(path: str, threads: int | None, runtime: str | None, size: Size, batch: int) -> dict[str, float]:
    subject = Subject(Path(path), threads, runtime)
    call = subject.workload(example_board(), size, batch).call
    for _ in range(3):
        call()
    found = {"peak_mib": int(re.findall(r"VmHWM:\s*(\d+) kB", STATUS.read_text())[0]) / 1024}
    # Not the fall in free memory, which on a Jetson includes the host's and that of other programs.
    if isinstance(subject.runner, TensorRtRunner):
        found["gpu_mib"] = subject.runner.gpu_bytes / MIB
    elif subject.runner.runtime == "pytorch-cuda":
        found["gpu_mib"] = sys.modules["torch"].cuda.max_memory_reserved() / MIB
    return found


if __name__ == "__main__":
    print(json.dumps(_measure(*json.loads(sys.argv[1]))))
