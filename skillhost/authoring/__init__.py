"""What an author runs: checking and repairing skills, and scaffolds to start from."""
