"""Labelled images: one reader per format, splits and checks."""

from edgekit.data.dataset import Dataset, Sample
from edgekit.data.formats import DataLike, open_dataset

__all__ = ["DataLike", "Dataset", "Sample", "open_dataset"]
