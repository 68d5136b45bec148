"""`--processes`: several gateways behind the same two ports. Linux only."""
