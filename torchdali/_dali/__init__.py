"""All that exists only for DALI's API."""
