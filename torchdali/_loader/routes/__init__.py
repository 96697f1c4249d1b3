"""The compiled, traced and stock routes, and the choice between them."""
