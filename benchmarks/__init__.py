"""Timings and simulation studies. Each module writes its own tables into docs/benchmarks."""
