"""The gateway's gRPC contract."""
