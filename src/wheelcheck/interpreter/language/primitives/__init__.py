"""The only calls of the host on data from a wheel. They take plain data, and are paid for by size beforehand."""
