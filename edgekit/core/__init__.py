"""What every other part stands on: boxes, images, manifests, metrics, files and errors."""
