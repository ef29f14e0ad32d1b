"""What Capsule saved, why a view looks as it does, and where a history's tokens went."""
