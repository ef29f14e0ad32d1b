"""The built-in profiles and rules. Each omits the noise that it recognises, and leaves all other lines in view."""
