"""A PyTorch detector as one more back end of the runtime."""

import numpy as np
import torch

from edgekit.nn.detector import Decoded
from edgekit.nn.flops import count_flops


class TorchRunner:
    def __init__(self, network: Decoded, device: torch.device, threads: int | None = None) -> None:
        self.runtime = f"pytorch-{device.type}"
        self._network = network.eval().to(device)
        self._device = device
        self._threads = threads

    @torch.inference_mode()
    def run(self, pixels: np.ndarray) -> list[np.ndarray]:
        before = torch.get_num_threads()  # The setting is the whole process's, so put it back.
        torch.set_num_threads(self._threads or before)
        try:
            outputs = self._network(torch.from_numpy(pixels).to(self._device))
        finally:
            torch.set_num_threads(before)
        # Copying to the host waits for the GPU, so a clock around this call times all of its work.
        return [output.cpu().numpy() for output in outputs]

    def flops(self, shape: tuple[int, ...]) -> int:
        return count_flops(self._network, torch.zeros(shape, dtype=torch.uint8, device=self._device))[""]

    def close(self) -> None:
        self._network.cpu()
