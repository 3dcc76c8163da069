"""Messages, parameters and prompts in any provider's shape, which every dialect reads with."""
