"""Scores against known answers. Nothing here needs torch."""
