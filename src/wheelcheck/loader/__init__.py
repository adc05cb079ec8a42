"""The dynamic loaders: search order, loaded modules and symbol binding."""
