"""Running graphs on CPUs and GPUs."""
