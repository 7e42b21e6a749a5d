"""A skills pack. Its skills are found in place, and it is never imported."""
