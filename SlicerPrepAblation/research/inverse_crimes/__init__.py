"""Experiments on how hidden processing flatters a reconstruction."""
