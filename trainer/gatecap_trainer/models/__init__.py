"""The networks, trained and pretrained, and their losses."""
