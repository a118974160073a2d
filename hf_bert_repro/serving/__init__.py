"""Put a model behind HTTP, in the protocols that clients already speak."""
