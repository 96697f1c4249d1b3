"""The hooks on other libraries' functions, and what they record."""
