"""Runs the networks: converted for ONNX Runtime on a CPU, and in PyTorch on a GPU."""
