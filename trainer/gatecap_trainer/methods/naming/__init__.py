"""The default method: the consensus method, with regions, a slot for any name, and a verifier."""
