"""Plan, make and check the changes that set Capsule up in a host."""
