"""This package holds what the wheels of one call share, and the policy that applies to them."""
