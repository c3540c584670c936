"""Classifies each image, then decides what to call each cell of the sample."""
