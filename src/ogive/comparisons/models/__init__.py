"""Comparisons of models: how well each predicts answers that were held out."""
