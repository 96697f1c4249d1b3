"""The benchmark suites, and the command that runs them: `python -m benchmarks`."""
