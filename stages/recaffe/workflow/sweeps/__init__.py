"""Many jobs from one command: planning, running and ranking them."""
