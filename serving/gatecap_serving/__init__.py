"""The gateway: gRPC and HTTP in front of ONNX Runtime or Triton."""
