"""How tasks behave under Luigi: its settings, one run's shared state, and what the user sees."""
