"""Extracting from a reply the Python program that is tested."""

import ast
import re
import textwrap
import warnings

from foreknow.records import Item

# A fence may open in the middle of a line, and code may follow the language on the same line.
_BLOCK = re.compile(
    r"(?s)(?P<fence>```+|~~~)[ \t]*(?:(?P<inline>python3?|py)[ \t]+(?=(?:def|class|import|from) )"
    r"|(?=(?:def|class|import|from) )|(?P<language>[\w+#-]*)[^\n`]*\n)"
    r"(?P<code>.*?)(?:(?<![\"'])(?P=fence)(?![\"'\w])|\Z)"
)
_TAGS = re.compile(r"(?is)<(?:code|answer|solution)>(.*?)</(?:code|answer|solution)>|\[PYTHON\](.*?)\[/PYTHON\]")
_SIGNATURE = re.compile(r"\s*def [^\n]*?:\s*(?:\.\.\.|pass)?\s*")
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Import, ast.ImportFrom)
_DEMONSTRATING = {"input", "print", "open", "stdin", "argv", "main", "testmod", "parse_args"}


def program(item: Item, reply: str) -> list[str]:
    """Return the sources to run in order: the task's stub, then the reply's code, which may be just a body."""
    stub = (item.stub or "").rstrip("\n")
    tested = set(re.findall(r"(?m)^def (\w+)", stub)[-1:] or re.findall(r"\w+", item.tests or ""))

    def answers(block: str) -> bool:
        return bool(tested & set(re.findall(r"(?<=def )\w+|(?<=class )\w+|\b\w+(?= = lambda)", block)))

    blocks = _blocks(reply)
    # A later version replaces an earlier one; a block of usage examples does not.
    versions = [block for block in reversed(blocks) if answers(block)]
    written_out = [block for block in versions if not _SIGNATURE.fullmatch(block)]
    code = (written_out or versions or blocks)[0]
    if stub and not answers(code):
        indented = code if code[:1].isspace() else textwrap.indent(code, "    ")
        # A reply that was stripped has lost the indentation of its first line alone.
        for body in (indented, f"    {code}"):
            if parses(f"{stub}\n{body}"):
                return [_without_demonstration(f"{stub}\n{body}", tested, item)]
    preamble = next((text for text in (stub, f"{stub}\n    pass") if parses(text)), "")
    if not answers(code):
        return [preamble, code if parses(code) else textwrap.dedent(code)]
    others = [_without_prose(block) for block in blocks if block is not code]
    whole = _with_helpers(_without_prose(code), others, tested)
    return [preamble, _without_demonstration(whole, tested, item)]


def parses(source: str) -> bool:
    """Tell whether a text is valid Python."""
    return _statements(source) is not None


def _statements(source: str) -> list[ast.stmt] | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source).body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def _blocks(reply: str) -> list[str]:
    """Return the reply's blocks of Python, or the whole reply if it marks none."""
    if parses(reply):
        return [reply.strip("\n")]
    reply = reply.replace("\r\n", "\n")
    blocks = []
    before_fence = reply.partition("\n```")[0]
    if reply.count("```") % 2 and re.search(r"\b(?:def|return) ", before_fence) and "```" not in before_fence:
        blocks.append(before_fence)  # The prompt opened the fence, and the reply closes it.
    for block in _BLOCK.finditer(reply):
        if (block["language"] or "").lower() in ("", "python", "py", "python3"):
            blocks.append(block["code"])
    blocks = blocks or [tag[1] or tag[2] or "" for tag in _TAGS.finditer(reply)]
    return [block.strip("\n") for block in blocks if block.strip()] or [before_fence.strip("\n")]


def _without_prose(code: str) -> str:
    """Drop sentences and console lines before and after code that would not parse with them."""
    if parses(code):
        return code
    code = textwrap.dedent(code)
    opening = re.search(r"(?m)^(?:def |class |import |from \S+ import |@)", code)
    rest = code[opening.start() :] if opening else code
    margins = [line.start() for line in re.finditer(r"(?m)^(?:>>>|[A-Z][a-z]*[:,]?(?: |$))", rest)]
    candidates = [code, rest, *(rest[:margin] for margin in reversed(margins[:20]) if margin)]
    return next(filter(parses, candidates), code)


def _with_helpers(code: str, others: list[str], tested: set[str]) -> str:
    """Put before the code what it needs from the reply's other blocks: imports, constants and helpers."""
    own = _statements(code)
    if own is None:
        return code
    available = [statement for block in others for statement in _statements(block) or ()]
    have = {name for statement in own for name in _bound(statement)}
    needed = {name for statement in own for name in _used(statement)}
    needed |= {name for s in available if isinstance(s, _DEFINITIONS) for name in _bound(s) & tested}
    taken: set[int] = set()
    while missing := needed - have:
        have |= missing
        for name in missing:
            binding = [index for index, statement in enumerate(available) if name in _bound(statement)]
            for index in binding[-1:]:
                taken.add(index)
                needed |= _used(available[index])
    if not taken:
        return code
    statements = [*(available[index] for index in sorted(taken)), *own]
    # Imports go first, as a helper may need one that the main block makes.
    statements.sort(
        key=lambda s: (getattr(s, "module", "") != "__future__", not isinstance(s, ast.Import | ast.ImportFrom))
    )
    return "\n".join(map(ast.unparse, statements))


def _without_demonstration(code: str, tested: set[str], item: Item) -> str:
    """Drop top-level lines that show the answer off: reading input, printing, asserting or calling it."""
    statements = _statements(code) or []
    definitions = [statement for statement in statements if isinstance(statement, _DEFINITIONS)]
    functions = [s for s in definitions if not isinstance(s, ast.Import | ast.ImportFrom)]
    needed = set(re.findall(r"\w+", item.tests or ""))
    for function in functions:
        needed |= _used(function)
    showing = set(_DEMONSTRATING)
    for function in functions:
        showing |= {name for name in _bound(function) if name in tested or name.startswith(("test", "check", "demo"))}
        if "input" in _used(function):
            showing |= _bound(function)
    kept = []
    for statement in statements:
        used = _used(statement) | {node.attr for node in ast.walk(statement) if isinstance(node, ast.Attribute)}
        is_needed = isinstance(statement, ast.Assign | ast.AnnAssign) and _bound(statement) & needed
        if isinstance(statement, _DEFINITIONS) or (is_needed and not used & _DEMONSTRATING):
            kept.append(statement)
        elif used & showing or isinstance(statement, ast.Assert):
            showing |= _bound(statement)
        else:
            kept.append(statement)
    return code if len(kept) == len(statements) else "\n".join(map(ast.unparse, kept))


def _bound(statement: ast.stmt) -> set[str]:
    """Return the top-level names that a statement defines."""
    if isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        return {statement.name}
    if isinstance(statement, ast.Import | ast.ImportFrom):
        return {(alias.asname or alias.name).partition(".")[0] for alias in statement.names}
    return _local(statement)


def _local(statement: ast.stmt) -> set[str]:
    """Return the names that are assigned, or are arguments, anywhere inside a statement."""
    names, shared = set(), set()
    for node in ast.walk(statement):
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            names.add(node.id)
        elif isinstance(node, ast.arg):
            names.add(node.arg)
        elif isinstance(node, ast.Global):
            shared.update(node.names)
    return names - shared


def _used(statement: ast.stmt) -> set[str]:
    """Return the names that a statement reads from outside itself."""
    names = {node.id for node in ast.walk(statement) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)}
    return names - _local(statement) if isinstance(statement, _DEFINITIONS) else names
