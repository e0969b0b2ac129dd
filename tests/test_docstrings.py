"""Every public module, class and function says what it is or does, in a way that makes sense in `help()`."""

import ast
from pathlib import Path

import foreknow

PACKAGE = Path(foreknow.__file__).parent
# A first line that opens with one of these leans on a name or a context that its reader may not have.
LEANING_WORDS = {
    *("It", "Its", "They", "Their", "This", "That", "These", "Those"),
    *("As", "At", "Beside", "By", "For", "From", "In", "Of", "On", "To", "With", "Without"),
}


def public_definitions(node):
    yield node
    for child in node.body:
        if not isinstance(child, ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef) or child.name.startswith("_"):
            continue
        if isinstance(child, ast.ClassDef):
            yield from public_definitions(child)
        elif not any(ast.unparse(decorator) == "overload" for decorator in child.decorator_list):
            yield child


def faults(source):
    for node in public_definitions(ast.parse(source)):
        name, words = getattr(node, "name", "the module"), (ast.get_docstring(node) or "").split()
        if not words:
            yield f"{name} has no docstring"
        elif words[0].rstrip(",:") in LEANING_WORDS:
            yield f"{name} opens with {words[0]!r}"


def test_the_check_finds_missing_and_leaning_docstrings():
    source = '''
class Box:
    """A box."""

    def size(self):
        """Its size."""

    def open(self): ...

    def _hinge(self): ...
'''
    assert list(faults(source)) == ["the module has no docstring", "size opens with 'Its'", "open has no docstring"]


def test_every_public_definition_says_what_it_is_or_does():
    files, found = sorted(PACKAGE.rglob("*.py")), []
    for file in files:
        found += [f"{file.relative_to(PACKAGE)}: {fault}" for fault in faults(file.read_text(encoding="utf-8"))]
    assert files and not found, "\n".join(found)
