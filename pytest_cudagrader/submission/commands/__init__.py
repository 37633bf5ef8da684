"""A course's own commands: what gives their processes a GPU, and the front end that grades with them."""
