"""Count where the tokens went in the hosts' logs, and report it as text, JSON or a page."""
