"""Lets `python -m foreknow` stand for the command `foreknow`."""

from foreknow.cli import console

console()
