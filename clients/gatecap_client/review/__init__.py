"""`gatecap review`: a local page for accepting and correcting a job's captions."""
