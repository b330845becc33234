"""Measurements of one mask, and scores of one mask against another."""
