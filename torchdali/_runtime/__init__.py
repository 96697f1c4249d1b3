"""The native library, threads, processes, streams, and the walker of batches."""
