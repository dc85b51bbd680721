"""Ways to run tasks and bring their rows together."""
