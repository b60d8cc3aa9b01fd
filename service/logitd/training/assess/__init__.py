"""How good a fit is, and how sure its coefficients are."""
