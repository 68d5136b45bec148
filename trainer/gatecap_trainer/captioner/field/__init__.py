"""A field: a planner and a writer whose words are those of a user's own text, in any language."""
