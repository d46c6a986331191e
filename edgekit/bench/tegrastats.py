"""Reading a line of Jetson's `tegrastats`."""

import re

RAIL = re.compile(r"(?<!\S)([A-Z][A-Z0-9_]*) (\d+)(?:mW)?/\d+(?:mW)?(?:/\d+(?:mW)?)?(?!\S)")
SENSOR = re.compile(r"(\w+)@(-?[\d.]+)C")
GPU_CLOCK = re.compile(r"GR3D_FREQ (?:\d+%)?@\[?(\d+)")

# The rails that add up to a board's total, by the first entry that a line has in full.
TOTALS = (
    ("VDD_IN",),  # Orin Nano, Orin NX, TX2
    ("VIN",),  # AGX Thor
    ("POM_5V_IN",),  # The first Nano
    ("VDD_GPU_SOC", "VDD_CPU_CV", "VIN_SYS_5V0"),  # AGX Orin. VDDQ_VDD2_1V8AO is inside the last.
    ("GPU", "CPU", "SOC", "CV", "VDDRQ", "SYS5V"),  # AGX Xavier
)


def total_watts(line: str) -> float | None:
    """Return the power drawn now. The average printed beside it can start at half the true value."""
    milliwatts = {name: int(now) for name, now in RAIL.findall(line)}
    rails = next((rails for rails in TOTALS if milliwatts.keys() >= set(rails)), None)
    return sum(milliwatts[rail] for rail in rails) / 1000 if rails else None


def hottest_celsius(line: str) -> float | None:
    # PMIC prints a fixed value, and a sensor that is off prints -256.
    readings = (float(value) for name, value in SENSOR.findall(line) if name != "PMIC")
    return max((value for value in readings if value > -100), default=None)


def gpu_mhz(line: str) -> float | None:
    clock = GPU_CLOCK.search(line)
    return float(clock[1]) if clock else None
