"""What a benchmark ran on."""

import platform
import re
import shutil
import subprocess
import sys
from pathlib import Path

from edgekit.bench.power import nvml_meter
from edgekit.bench.results import Device
from edgekit.runtime.cores import usable_cores

LIBRARIES = ("onnxruntime", "tensorrt", "tensorrt_rtx", "torch")
CLOCK = re.compile(
    r"^(cpu\d+|GPU|gpu-gpc-\d+|EMC):? (?!.*Online=0).*?MinFreq=(\d+) MaxFreq=(\d+) CurrentFreq=(\d+)", re.MULTILINE
)


def describe_device(root: Path = Path("/")) -> Device:
    cpu = _first(r"model name\s*: (.+)", _text(root / "proc/cpuinfo")) or platform.machine()
    versions = {name: str(sys.modules[name].__version__) for name in LIBRARIES if name in sys.modules}
    device = Device(name=cpu, cpu=cpu, cores=usable_cores(), versions=versions)
    if release := re.match(r"# R(\d+) .*?REVISION: ([\d.]+)", _text(root / "etc/nv_tegra_release")):
        device.name = _text(root / "proc/device-tree/model").strip("\0\n ") or "Jetson"
        device.l4t = ".".join(release.groups())
        # By name: the same mode has different numbers on different modules.
        device.power_mode = _first(r"NV Power Mode: *(\S+)", _output("nvpmodel", "-q"))
        device.clocks_mhz, device.clocks_pinned = parse_clocks(_output("jetson_clocks", "--show"))
        return device
    with nvml_meter() as meter:
        if meter:
            device.gpu = meter.ask("Name")
            device.name = f"{device.gpu} with {cpu}"
            clocks = {"gpu": meter.clock("SM"), "memory": meter.clock("MEM")}
            device.clocks_mhz = {name: mhz for name, mhz in clocks.items() if mhz}
            if limit := meter.ask("EnforcedPowerLimit"):
                device.power_mode = f"{limit / 1000:.0f} W limit"
    return device


def parse_clocks(shown: str) -> tuple[dict[str, float], bool | None]:
    """Return the clocks in `jetson_clocks --show`, and whether they are pinned. It prints none unless root."""
    rows = CLOCK.findall(shown)
    clocks = {name.lower(): int(now) / (1e3 if name.startswith("cpu") else 1e6) for name, _, _, now in rows}
    return clocks, all(low == high for name, low, high, _ in rows if name != "EMC") if rows else None


def _text(path: Path) -> str:
    return path.read_text() if path.exists() else ""


def _output(*command: str) -> str:
    return subprocess.run(command, capture_output=True, text=True).stdout if shutil.which(command[0]) else ""


def _first(pattern: str, text: str) -> str | None:
    found = re.search(pattern, text)
    return found[1] if found else None
