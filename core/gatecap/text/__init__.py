"""Words, token ids and object labels."""
