"""Teaching a finished bundle more: the user's names, and the wording of their field."""
