"""A report's way from the frame loop to a collector, through the outbox."""
