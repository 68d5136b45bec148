"""What opens the job states of earlier releases."""
