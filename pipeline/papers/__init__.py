"""Each paper's figures, numbers and claims, simulated here. Only `commands` imports these."""
