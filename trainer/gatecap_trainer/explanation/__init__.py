"""Why a photo got its caption. It needs no torch."""
