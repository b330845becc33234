"""What `review` does: create a study or a queue, summarise it, and learn from it."""
