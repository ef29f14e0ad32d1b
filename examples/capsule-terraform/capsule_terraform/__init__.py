"""An example plugin for Capsule: shorter Terraform output."""
