"""Input beyond the stated limits is refused, in a process that may use only a little memory."""

import json
import struct
import subprocess
import sys
import zlib

import numpy as np
import pytest
from PIL import Image

from tests.helpers import save_image, write

CAPPED = """
import resource, sys
import cv2
from edgekit import EdgekitError
from edgekit.workflows import check
used = int(open("/proc/self/statm").read().split()[5]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_DATA, (used + 2**28,) * 2)
for folder in sys.argv[1:]:
    try:
        print("taken", check(folder)["images"])
    except EdgekitError as error:
        print(error)
"""


def huge_picture(folder):
    content = bytearray(save_image(folder / "a.png").read_bytes())
    content[16:24] = struct.pack(">II", 50_000, 50_000)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    (folder / "a.png").write_bytes(content)
    write(folder / "a.txt", "")


def huge_file(name):
    def make(folder):
        write(folder / "a.txt", "")
        with (folder / name).open("ab") as file:
            file.truncate(2**32)

    return make


def many_classes(folder):
    write(folder / "classes.txt", "\n".join(map(str, range(5001))))
    write(folder / "a.txt", "")


def speckled_mask(folder):
    specks = np.zeros((202, 202), np.uint8)
    specks[::2, ::2] = 255
    Image.fromarray(specks).save(folder / "a_mask.png")


ENTITIES = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(10))
EXPANDING_XML = f'<!DOCTYPE a [<!ENTITY e0 "x">{ENTITIES}]><annotation>&e10;</annotation>'
ALIASES = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 10}]\n" for n in range(10))
CASES = {
    "exceeds limit": huge_picture,
    "4,096 MiB, and the limit is 2,048": huge_file("a.png"),
    "4,096 MiB, and the limit is 512": huge_file("a.txt"),
    "10,001 boxes": lambda folder: write(folder / "a.txt", "0 .5 .5 .1 .1\n" * 10_001),
    "10,201 separate regions": speckled_mask,
    "5,001 classes": many_classes,
    "a.json: it is nested too deeply": lambda folder: write(folder / "a.json", '{"annotations":' + "[" * 10**5),
    "data.yaml: it is nested too deeply": lambda folder: write(folder / "data.yaml", "names: " + "[" * 600),
    "amplification": lambda folder: write(folder / "a.xml", EXPANDING_XML),
    "data.yaml: ": lambda folder: write(folder / "data.yaml", f"{ALIASES}names: [x]\ntrain: *a10"),
}


@pytest.mark.skipif(sys.platform != "linux", reason="the cap is set as on Linux")
def test_each_limit_is_refused_under_a_memory_cap(tmp_path):
    folders = [tmp_path / str(number) for number in range(len(CASES))]
    for folder, make in zip(folders, CASES.values(), strict=True):
        save_image(folder / "a.png")
        write(folder / "classes.txt", "x")
        make(folder)
    lines = subprocess.check_output([sys.executable, "-c", CAPPED, *folders], text=True).splitlines()
    assert [(cause, line) for cause, line in zip(CASES, lines, strict=True) if cause not in line] == []
    assert "not enough memory" not in json.dumps(lines)
