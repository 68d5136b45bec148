"""The subcommands that the trainer adds to `gatecap`."""

import gc

# Importing torch and tracing a graph make millions of lasting objects. At Python's own threshold,
# a seventh of the time goes on scanning them for garbage.
gc.set_threshold(50_000)
