"""Put Capsule into a host, take it out again, and check that it works there."""
