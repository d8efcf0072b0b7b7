"""What runs in the browser's container. It is sent over the stream at start."""
