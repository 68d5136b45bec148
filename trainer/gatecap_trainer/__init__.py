"""Training, export and evaluation. Reached through the `gatecap` command."""
