"""The largest inputs that are taken. Beyond them a file is refused before it costs time or memory."""

MAX_PIXELS = 178_956_970  # Where Pillow refuses a file.
MAX_TEXT_BYTES = 2**29  # COCO's own largest label file has 448 MiB.
MAX_FILE_BYTES = 2**31  # Of an image or a model. An ONNX file cannot be larger.
MAX_BOXES = 10_000  # In one image.
MAX_CLASSES = 5_000
MAX_PARAMETERS, MAX_TENSORS = 500_000_000, 20_000
