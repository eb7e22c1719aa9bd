"""Side-by-side timings against peers. Run each with `python -m benchmarks.NAME`."""
