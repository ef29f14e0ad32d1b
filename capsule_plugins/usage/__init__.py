"""What Capsule has saved, why a view looks as it does, and where the tokens in the hosts' logs went."""
