"""Embedded mode: a plain loop in this process, with a folder as the store."""
