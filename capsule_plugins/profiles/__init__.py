"""Command profiles: each folds the noise that it recognises, and leaves every other line in view."""
