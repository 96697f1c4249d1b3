"""What depends on the private parts of other libraries."""
