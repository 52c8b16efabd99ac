import ast
import subprocess
import sys
from graphlib import TopologicalSorter

import pytest

from tests.conftest import ROOT

PACKAGES = ("mtcom", "crawler", "annotation", "models", "cli")
HEAVY_LIBRARIES = {"crawler": "scrapy", "annotation": "label_studio_sdk", "models": "torch"}
# The subpackages of `models` that have a network.py are the model families.
FAMILIES = {f"models.{path.parent.name}" for path in ROOT.glob("models/*/network.py")}
MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for package in (*PACKAGES, "tests", "testkit", "benchmarks")
    for path in (ROOT / package).rglob("*.py")
}


def find_imports(node):
    """Yield the modules that `node` imports at run time, inside functions too."""
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        for alias in node.names:
            submodule = f"{node.module}.{alias.name}"
            yield submodule if submodule in MODULES else node.module
    elif not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
        for child in ast.iter_child_nodes(node):
            yield from find_imports(child)


IMPORTS = {name: set(find_imports(ast.parse(path.read_bytes()))) for name, path in MODULES.items()}


def is_within(module, packages):
    return any(module == package or module.startswith(f"{package}.") for package in packages)


def find_edges(importers, imported):
    """The (importer, module) pairs that lead from the first packages into the second."""
    return {
        (name, module)
        for name, modules in IMPORTS.items()
        for module in modules
        if is_within(name, importers) and is_within(module, imported)
    }


@pytest.mark.parametrize("package", ["mtcom", *HEAVY_LIBRARIES])
def test_packages_import_in_one_direction(package):
    others = [pair for pair in HEAVY_LIBRARIES.items() if pair[0] != package]
    assert not find_edges([package], {"cli"}.union(*others))


@pytest.mark.parametrize("family", sorted(FAMILIES))
def test_only_the_registry_imports_a_model_family(family):
    importers = {name for name, _ in find_edges(PACKAGES, [family])}
    assert {name for name in importers if not is_within(name, [family])} <= {"models.families"}


def test_there_is_no_import_cycle():
    order = list(TopologicalSorter(IMPORTS).static_order())  # raises CycleError with the cycle
    assert MODULES.keys() <= set(order)


def test_tests_and_benchmarks_share_only_testkit():
    assert not find_edges(PACKAGES, ["tests", "testkit", "benchmarks"])
    assert not find_edges(["tests", "testkit"], ["benchmarks"])
    assert not find_edges(["benchmarks", "testkit"], ["tests"])
    assert not {edge for edge in find_edges(["tests"], ["tests"]) if ".test_" in edge[1]}


@pytest.mark.parametrize("arguments", [["--help"], ["--version"], ["status"]])
def test_light_commands_import_nothing_heavy(store, arguments):
    script = "import atexit, sys, cli.main; atexit.register(lambda: print(*sys.modules))"
    command = [sys.executable, "-c", f"{script}; cli.main.main()", *arguments]
    if arguments == ["status"]:
        command += ["-w", store.workspace.root]
    loaded = subprocess.run(command, capture_output=True, check=True).stdout.decode().split()
    assert "typer" in loaded
    assert not {"numpy", "pyarrow", "httpx", "scrapy", "torch"} & set(loaded)


def test_tests_and_their_processes_are_kept_on_loopback():
    """The events are only announced: no socket is opened."""
    announce = "import sys; sys.audit('socket.connect', None, ('example.invalid', 80))"
    with pytest.raises(RuntimeError, match="not loopback"):
        exec(announce)
    child = subprocess.run([sys.executable, "-c", announce], capture_output=True, check=False)
    assert b"not loopback" in child.stderr
