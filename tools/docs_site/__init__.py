"""Builds the manual as a site, for tools/site."""
