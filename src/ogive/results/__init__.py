"""What a fit tells: summaries, diagnostics, predictions and LOO."""
