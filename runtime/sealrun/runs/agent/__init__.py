"""The user's own harness, image, system prompt and skills, and a run's copy of them."""
