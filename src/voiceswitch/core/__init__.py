"""The values that every other part speaks in, and the errors that are meant for users."""
