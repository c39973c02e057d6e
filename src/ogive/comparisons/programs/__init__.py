"""Whether a hand-written Stan, PyMC or NumPyro program is a spec's model."""
