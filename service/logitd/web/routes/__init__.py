"""Each route parses, makes one call and serialises."""
