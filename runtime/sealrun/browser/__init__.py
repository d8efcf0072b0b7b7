"""A browser in a sealed container of its own, offered to the agent as task tools."""
