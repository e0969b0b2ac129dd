"""What runs a model: torch, alone or beside a server, or an endpoint. Each is imported only when it is used."""
