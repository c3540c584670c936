"""Finds the bundle that a user's name for a model stands for."""

from cellsight.models.format import find_bundle
from cellsight.models.format import open_bundle as open_model

__all__ = ["find_bundle", "open_model"]
