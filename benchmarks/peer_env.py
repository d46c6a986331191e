"""Running a script with Ultralytics. It is AGPL, so it goes into a throwaway environment and is never imported."""

import os
import subprocess
import sysconfig
import tempfile
import venv
from collections.abc import Sequence
from pathlib import Path


def run_with_ultralytics(script: str, folder: Path, *arguments: object, extra: Sequence[str] = ()) -> None:
    with tempfile.TemporaryDirectory() as environment:
        venv.create(environment, with_pip=True)
        python, (packages,) = Path(environment, "bin/python"), Path(environment).glob("lib/*/site-packages")
        (packages / "outer.pth").write_text(sysconfig.get_path("purelib"))  # So that PyTorch is not installed again.
        subprocess.run(
            [python, "-m", "pip", "install", "-q", "ultralytics-opencv-headless", "onnxslim", *extra], check=True
        )
        offline = {"YOLO_OFFLINE": "true", "YOLO_CONFIG_DIR": environment, "ORT_DISABLE_TELEMETRY": "1"}
        subprocess.run([python, "-c", script, *map(str, arguments)], cwd=folder, env=os.environ | offline, check=True)
