"""A warm pool that runs tasks as a trainer asks for them."""
