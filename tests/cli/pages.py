"""Parse the examples and links in the README and the pages under docs/."""

import re
import shlex

from tests.conftest import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]

_CODE_BLOCK = re.compile(r"(<!-- not run -->\n)?^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)


def iter_code_blocks(page, *languages):
    """Yield (code, is_runnable) for each fenced block of `page` in one of `languages`."""
    for skip_marker, language, code in _CODE_BLOCK.findall(page.read_text(encoding="utf-8")):
        if language == "console" and language in languages:
            yield "\n".join(re.findall(r"^\$ (.*)", code, re.MULTILINE)), not skip_marker
        elif language in languages:
            yield code, not skip_marker


def read_prose(page):
    return _CODE_BLOCK.sub("", page.read_text(encoding="utf-8"))


def iter_commands(script):
    """Yield the tokens of each simple command. A loop variable takes its first value."""
    for name, value in re.findall(r"for (\w+) in ([^\s;]+)", script):
        script = re.sub(rf"\${name}\b|\$\{{{name}}}", value, script)
    for line in script.replace("\\\n", " ").splitlines():
        lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
        lexer.whitespace_split = True
        tokens = []
        for token in [*lexer, ";"]:
            if token.strip(";&|<>"):
                tokens += [token] if tokens or token != "do" else []
            elif tokens:
                yield tokens
                tokens = []


def get_anchors(page):
    """Return the anchors that GitHub generates from the headings of `page`."""
    headings = re.findall(r"^#+ (.*)", read_prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}
