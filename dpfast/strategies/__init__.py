"""Which measurements to ask the curator for. Strategies see only public and noisy values."""
