"""The order of samples, sharding, and the state that resumes them."""
