"""What the gateway does for a fork: another model, and a message added."""
