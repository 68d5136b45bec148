"""One training: its inputs, its folder and its result."""
