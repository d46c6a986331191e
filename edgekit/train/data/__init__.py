"""From labelled images to training batches: sampling, augmentation, hard negatives and caching."""
