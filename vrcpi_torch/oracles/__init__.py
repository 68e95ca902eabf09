"""Policy classes, each with its ERM oracle (Definition 1)."""
