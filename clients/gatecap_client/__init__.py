"""The `gatecap` command and the client for a running gateway."""
