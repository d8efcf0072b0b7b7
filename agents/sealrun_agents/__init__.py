"""Harnesses: how each agent is launched, and the code it runs in the container."""
