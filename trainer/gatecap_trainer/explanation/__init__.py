"""Why a photo got its caption. Only the nearest sentences need torch."""
