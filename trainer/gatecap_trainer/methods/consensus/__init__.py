"""The default method: pseudo-captions by consensus among the sentences nearest to a query."""
