"""Logs of other tools, read as attempts and agent runs."""
