"""What runs a model: torch on this machine, or an endpoint. Each is imported only when it is used."""
