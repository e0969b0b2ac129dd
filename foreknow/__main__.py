from foreknow.cli import console

console()
