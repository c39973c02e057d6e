"""The log posterior in unconstrained coordinates, with its gradient and information."""
