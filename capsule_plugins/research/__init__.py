"""Research capsules: a pre-registered question, from draft to a verdict that was earned."""
