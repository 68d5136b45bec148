"""Where a job's results go, and in which format."""
