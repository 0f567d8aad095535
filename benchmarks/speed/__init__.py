"""LeNet-5's speed against stock PyTorch, JAX and ONNX Runtime: python -m benchmarks.speed"""
