"""One conversation: its system prompt, its loaded skills, and the calls that the model makes."""
