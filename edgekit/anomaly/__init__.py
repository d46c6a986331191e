"""Models that learn from good boards alone, and score each cell of a picture by how unlike them it is."""

from edgekit.anomaly.memory import MemorySpec
from edgekit.anomaly.spotter import SpotterSpec
from edgekit.anomaly.tinynomaly import TinynomalySpec
from edgekit.nn.spec import Spec
from edgekit.students.fast import FastGhost

MEMORY, COMPARE = "memory", "compare"
ANOMALY_MODELS: dict[str, Spec] = {
    MEMORY: MemorySpec(width=128),
    COMPARE: SpotterSpec(body=FastGhost(levels=(8,), stem=16, stages={8: (32, 1), 16: (64, 1)}, neck=32)),
    "tinynomaly": TinynomalySpec(widths=(16, 32, 48), latent=100),
}
