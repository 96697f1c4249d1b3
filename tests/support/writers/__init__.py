"""Writers of test files."""
