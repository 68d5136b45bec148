"""The subcommands that the trainer adds to `gatecap`."""
