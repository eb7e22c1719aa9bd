"""Model folders, ONNX sessions and export."""
