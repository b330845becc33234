"""Offline HTML reports and their pictures."""
