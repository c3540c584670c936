"""Writes the results, then the downstream analysis and the report."""
