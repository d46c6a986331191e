"""From detections to verdicts: thresholds with a known escape rate, and the checks on each board."""
