"""This package describes the machine that a wheel's tags promise to serve."""
