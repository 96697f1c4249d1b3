"""How a traced batch travels from a worker to the engine and the user."""
