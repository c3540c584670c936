"""Normalising, variable genes, principal components and neighbours, each written once."""
