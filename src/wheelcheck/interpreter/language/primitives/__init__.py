"""This package lets the host compute on data from a wheel. It passes only plain data, and pays by size beforehand."""
