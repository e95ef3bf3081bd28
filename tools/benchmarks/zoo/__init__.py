"""Models of many families, which show whether speed holds beyond those that Ingot was tuned on."""
