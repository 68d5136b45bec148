"""Getting the image encoder ready on this machine."""
