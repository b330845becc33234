"""Reading studies and queues: what raters receive, the key that they don't, and what follows from their answers."""
