"""What can be told of a Python file quickly. Parsing all that `import torch` runs takes many seconds."""
