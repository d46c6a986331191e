import os
from types import SimpleNamespace

import pytest

from edgekit import workflows
from edgekit.bench import power, tegrastats
from edgekit.bench.device import describe_device, parse_clocks
from tests.helpers import foreign_model, saved, write

START = "01-02-2027 10:00:00 RAM 2000/7620MB (lfb 9x4MB) SWAP 10/4096MB (cached 1MB) CPU [3%@1510,off]"
LINES = {
    "Orin Nano": (
        "GR3D_FREQ 9% gpu@44.5C tj@46C VDD_IN 6100mW/5000mW VDD_CPU_GPU_CV 900mW/800mW VDD_SOC 1500mW/1400mW",
        6.1,
    ),
    "AGX Orin": ("VDD_GPU_SOC 4000mW/1mW VDD_CPU_CV 2000mW/1mW VIN_SYS_5V0 3500mW/1mW VDDQ_VDD2_1V8AO 700mW/1mW", 9.5),
    "AGX Orin, JetPack 7.2": ("VDD_GPU_SOC 4000mW/1mW/9mW VDD_CPU_CV 2000mW/1mW/9mW VIN_SYS_5V0 3000mW/1mW/9mW", 9),
    "AGX Thor": ("VDD_GPU 2000mW/1mW VDD_CPU_SOC_MSS 6000mW/1mW VIN_SYS_5V0 5000mW/1mW VIN 18000mW/9000mW", 18),
    "AGX Xavier": ("GPU@31C CPU@32C GPU 400/1 CPU 600/1 SOC 3000/1 CV 0/0 VDDRQ 300/1 SYS5V 3200/1", 7.5),
    "TX2": ("VDD_SYS_GPU 150/1 VDD_SYS_SOC 700/1 VDD_4V0_WIFI 0/0 VDD_IN 5200/1 VDD_SYS_CPU 1900/1", 5.2),
    "first Nano": ("POM_5V_IN 2500/2400 POM_5V_GPU 100/90 POM_5V_CPU 500/400", 2.5),
    "no rails": ("GR3D_FREQ 0%", None),
    "only some rails": ("VDD_GPU 2000mW/1mW VIN_SYS_5V0 5000mW/1mW", None),
}


@pytest.mark.parametrize("board", LINES)
def test_total_power(board):
    rails, watts = LINES[board]
    assert tegrastats.total_watts(f"{START} {rails}\n") == watts


def test_heat_and_clock():
    assert tegrastats.hottest_celsius("PMIC@100C cv0@-256C cpu@52.5C/60C gpu@47C/47C") == 52.5
    assert tegrastats.hottest_celsius("cv0@-256C") is None
    forms = ["GR3D_FREQ 12%@[1300,1300]", "GR3D_FREQ @[314,314,314]", "GR3D_FREQ 0%@114", "GR3D_FREQ 0% cpu@50C", ""]
    assert list(map(tegrastats.gpu_mhz, forms)) == [1300, 314, 114, None, None]


@pytest.fixture
def program(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}")
    return lambda name, script: write(tmp_path / "bin" / name, f"#!/bin/sh\n{script}\n").chmod(0o755)


def test_bench_on_a_jetson_reports_energy_and_ends_its_tegrastats(program, tmp_path):
    program("tegrastats", f"echo $$ > {tmp_path}/pid; while :; do echo '{LINES['Orin Nano'][0]}'; sleep 0.02; done")
    (row,) = workflows.bench(saved(foreign_model(), tmp_path / "m.onnx"), seconds=0.01, sustain=1, memory=False)
    (window,) = row["sustained"]
    assert (row["watts"], window["celsius"]) == pytest.approx((6.1, 46))
    assert row["joules_per_image"] == pytest.approx(6.1 * window["seconds"] / window["calls"])
    with pytest.raises(ProcessLookupError):
        os.kill(int((tmp_path / "pid").read_text()), 0)


@pytest.mark.parametrize(("lowest", "pinned"), [(918000000, True), (306000000, False)])
def test_jetson_identity(program, tmp_path, lowest, pinned):
    write(tmp_path / "etc/nv_tegra_release", "# R36 (release), REVISION: 4.3, GCID: 1, BOARD: generic\n")
    write(tmp_path / "proc/device-tree/model", "NVIDIA Jetson Orin NX\0")
    program("nvpmodel", "echo 'NVPM WARN: fan mode is not set!'; echo 'NV Power Mode: MAXN_SUPER'; echo 0")
    program(
        "jetson_clocks",
        "echo 'cpu0: Online=1 Governor=schedutil MinFreq=1984000 MaxFreq=1984000 CurrentFreq=1984000'\n"
        f"echo 'GPU MinFreq={lowest} MaxFreq=918000000 CurrentFreq=918000000'\n"
        "echo 'EMC MinFreq=204000000 MaxFreq=3199000000 CurrentFreq=3199000000 FreqOverride=1'",
    )
    device = describe_device(tmp_path)
    assert (device.name, device.l4t, device.power_mode) == ("NVIDIA Jetson Orin NX", "36.4.3", "MAXN_SUPER")
    assert (device.clocks_mhz, device.clocks_pinned) == ({"cpu0": 1984, "gpu": 918, "emc": 3199}, pinned)


@pytest.mark.parametrize(("has_counter", "watts"), [(True, 150), (False, 90)])
def test_nvml_prefers_the_energy_counter(trt, monkeypatch, has_counter, watts):
    import pynvml

    millijoules, seconds, shutdowns = iter([1000, 301_000]), iter([10, 12]), []

    def energy(handle):
        if not has_counter:
            raise pynvml.NVMLError(pynvml.NVML_ERROR_NOT_SUPPORTED)
        return next(millijoules)

    answers = {
        "nvmlInit": lambda: None,
        "nvmlShutdown": lambda: shutdowns.append(1),
        "nvmlDeviceGetHandleByPciBusId": {"0000:01:00.0": "handle"}.__getitem__,
        "nvmlDeviceGetTotalEnergyConsumption": energy,
        "nvmlDeviceGetPowerUsage": lambda handle: 90_000,
        "nvmlDeviceGetTemperature": lambda handle, sensor: 61,
        "nvmlDeviceGetClockInfo": lambda handle, kind: 1700,
    }
    for name, answer in answers.items():
        monkeypatch.setattr(pynvml, name, answer)  # Raises if the real module has no such function.
    monkeypatch.setattr(power, "time", SimpleNamespace(monotonic=lambda: next(seconds)))
    with power.power_meter(on_gpu=False) as meter:
        assert meter is None
    with power.power_meter(on_gpu=True) as meter:
        assert meter.read() == (watts, 61, 1700)
    assert shutdowns == [1]


@pytest.mark.parametrize(("lowest", "pinned"), [(315000000, False), (1575000000, True)])
def test_thors_gpu_counts_and_a_core_that_is_off_does_not(lowest, pinned):
    shown = (
        "cpu0:  Online=1 Governor=schedutil MinFreq=2601000 MaxFreq=2601000 CurrentFreq=2601000\n"
        "cpu4:  Online=0 Governor=schedutil MinFreq=115200 MaxFreq=2601000 CurrentFreq=729600\n"
        f"gpu-gpc-0 MinFreq={lowest} MaxFreq=1575000000 CurrentFreq=1575000000\n"
    )
    assert parse_clocks(shown) == ({"cpu0": 2601, "gpu-gpc-0": 1575}, pinned)
