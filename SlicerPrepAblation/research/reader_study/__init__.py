"""Blinded reader studies and correction queues, which the `review` command runs."""
