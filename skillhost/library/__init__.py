"""From sources to the skills that a resolver offers, and the one gate through which a skill is used."""
