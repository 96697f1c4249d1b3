"""Object stores. Their client runs in a process of its own, the fetcher, as it cannot be forked."""
