"""Running the graphs on a Triton Inference Server."""
