"""The `recaffe` command."""
