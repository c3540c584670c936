"""Rendered chips and simulated reads, for training, tests and the demo."""
