"""What people read and share: the report, its exports, and the check of a bundle."""
