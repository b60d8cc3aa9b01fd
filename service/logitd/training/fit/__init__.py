"""From effects and rows to coefficients."""
