"""Real photos as training material."""
