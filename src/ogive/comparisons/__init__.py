"""Comparisons between backends and between models."""
