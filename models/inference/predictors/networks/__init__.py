"""The networks that a site can import: an ONNX file, or an architecture of timm."""
