"""A file with a row for each photo, in which people may edit, add, sort and delete."""
