"""The stored model: its manifest, graphs and Triton configs."""
