"""How a net that runs its fast graph can yet show every blob."""
