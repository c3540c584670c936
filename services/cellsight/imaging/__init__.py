"""Draws each cell as an image of its genes (DeepInsight)."""
