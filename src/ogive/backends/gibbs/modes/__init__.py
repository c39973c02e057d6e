"""Finding and weighing the modes of a posterior that has several."""
