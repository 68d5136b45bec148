"""What operators watch: logs, metrics and memory."""
