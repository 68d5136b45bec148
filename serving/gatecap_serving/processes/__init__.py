"""`--processes`: several gateways behind the same two ports. Linux only.

uvicorn's workers cannot serve: each runs uvicorn's own server alone, with no gRPC beside it, and
they have no way to share one Triton. Limits are shared through a ledger and not divided, since a
connection stays with one process, which would then refuse what the gateway has room for.
"""
