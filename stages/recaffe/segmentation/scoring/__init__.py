"""How well a model's labels match the truth."""
