"""`Engine.compact`: views and folds for a whole list of messages."""
