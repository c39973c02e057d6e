"""Comparisons of samplers: whether they agree, whether they are right, and which is fastest."""
