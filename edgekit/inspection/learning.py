"""Telling whether a model has learned. One that has not finds nothing, and so would pass every board."""

from collections.abc import Sequence

import numpy as np

from edgekit.core.boxes import Detections
from edgekit.core.manifest import Manifest
from edgekit.data import Sample
from edgekit.inspection.escapes import Evidence

MIN_RECALL, MIN_AP50 = 0.5, 0.1


def not_learned(manifest: Manifest) -> str | None:
    """Return why a saved model must pass no board. An anomaly model's history tells, even if its manifest does not."""
    caught = manifest.lineage[-1].details.caught if manifest.lineage else None
    return manifest.not_learned or (None if caught is None else why_blind(caught))


def why_blind(caught: float) -> str | None:
    """Return an anomaly model's `not_learned`, given the share of painted blemishes that it finds."""
    return f"it found only {caught:.0%} of the blemishes painted on good boards" if caught < MIN_RECALL else None


def why_not_learned(
    samples: Sequence[Sample], found: Sequence[Detections], thresholds: np.ndarray, ap50: float
) -> str | None:
    """Return the manifest's `not_learned`, given what a model found in labelled images and the AP50 of that."""
    recall = 1 - Evidence(samples, found).at(thresholds)["escape_rate"]
    if recall < MIN_RECALL:
        return f"it found only {recall:.0%} of the defects that it was tested on"
    if ap50 < MIN_AP50:  # Thresholds that are low enough report everything, the defects included.
        return f"its findings are mostly wrong, with an AP50 of {ap50:.2f}"
    return None
