"""Detects cells in each crop, and votes Missing, Singlet or Doublet."""
