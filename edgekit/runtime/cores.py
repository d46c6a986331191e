"""How many CPU cores this process may use, which in a container can be far fewer than the machine has."""

import os


def usable_cores() -> int:
    import cv2  # It knows both the process's CPU affinity and its cgroup quota.

    return max(1, cv2.getNumberOfCPUs())


def default_threads() -> int:
    """Return the thread count for a runtime. Without a limit it is 0, which lets the runtime count physical cores."""
    cores = usable_cores()
    return cores if cores < (os.cpu_count() or 1) else 0
