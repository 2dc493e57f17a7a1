"""The benchmarks. `bench/run` runs them."""
