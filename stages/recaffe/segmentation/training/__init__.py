"""From a starting model to a trained one."""
