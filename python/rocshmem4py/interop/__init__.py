"""Symmetric memory as the arrays of other libraries."""
