"""What each reader has been sent."""
