"""Labels outside a study: scoring files, sheets for people, agreement, and a direction from examples."""
