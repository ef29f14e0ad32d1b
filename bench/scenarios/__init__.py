"""The scenarios of bench/stress.py."""
