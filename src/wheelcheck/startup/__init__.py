"""An abstract interpreter for start-up code: concrete values where they are known, `Unknown` elsewhere."""
