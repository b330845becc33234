"""Measuring what earlier processing left in a scan, and recognising one head in two files."""
