"""Seeded cases from every family of ops, which find where Ingot is far slower than its peer."""
