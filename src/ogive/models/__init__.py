"""What a model is: its spec, its lowering to arrays, and its reference density."""
