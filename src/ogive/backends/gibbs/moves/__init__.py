"""The transitions, each of which leaves the posterior invariant."""
