"""Warm-up. It ends before the first kept draw, so it can cost speed but never accuracy."""
