"""Model cards, export and push."""
