"""What people read: the detail view, the exports and the audit of a bundle."""
