"""How the sampler is compiled: Numba's options, pointers, and SIMD arithmetic."""
