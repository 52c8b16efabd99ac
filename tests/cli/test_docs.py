"""The docs' examples match the CLI and the Python API, and those that work offline are run.

They run in a directory with a built workspace, two runs, reviews.csv, reviews.xlsx and dish.jpg.
A shell block stops at a command that needs anything else. `<!-- not run -->` on the line above a
block disables its execution; it is still validated.
"""

import ast
import inspect
import re
import shutil
import tomllib
from contextlib import chdir
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import pandas
import pytest
from typer.main import get_command

import annotation
import crawler
import models
import mtcom
from cli.main import app
from crawler.sample.photos import draw_photo
from crawler.sample.protocol import MeituanSite
from crawler.sample.reviews import generate_shops
from crawler.sample.server import serve_http
from tests.cli.pages import PAGES, get_anchors, iter_code_blocks, iter_commands, read_prose

ROOT_COMMAND = get_command(app)
PACKAGES = {package.__name__: package for package in (mtcom, crawler, annotation, models)}
SAMPLE_URL = "http://127.0.0.1:8765"
PATH_PARAMETERS = ("files", "file", "data", "photo", "config", "cookies", "run", "runs")

parametrize_pages = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def resolve_subcommand(arguments):
    """Return the subcommand that `arguments` selects, and its remaining arguments."""
    command = ROOT_COMMAND
    while hasattr(command, "commands") and arguments and not arguments[0].startswith("-"):
        command, arguments = command.commands[arguments[0]], arguments[1:]
    return command, arguments


def parse_arguments(arguments):
    command, remaining_arguments = resolve_subcommand(arguments)
    # Eager options would execute during parsing.
    if command is ROOT_COMMAND or "--help" in remaining_arguments:
        check_options(command, remaining_arguments)
        return None
    return command.make_context("mtcom", remaining_arguments).params


def check_options(command, tokens):
    known_options = {"--help"}.union(
        *(option.opts + option.secondary_opts for option in command.params)
    )
    assert {token for token in tokens if token.startswith("--")} <= known_options, tokens


def can_run(arguments, options):
    """Whether to run the example. Other tests cover the demo and Label Studio commands."""
    if (
        options is None
        or arguments[0] == "demo"
        or options.get("device", "cpu") not in ("auto", "cpu")
    ):
        return False
    if arguments[0] == "crawl":
        return options["base_url"] == SAMPLE_URL
    if arguments[0] == "annotate" and not options.get({"push": "out"}.get(arguments[1], "file")):
        return False
    workspace = Path(options.get("workspace") or "mtcom-data")
    values = [options.get(name) or () for name in PATH_PARAMETERS]
    required_paths = [
        path for value in values for path in (value if isinstance(value, list | tuple) else [value])
    ]
    required_paths += [] if arguments[0] == "import" else [workspace]
    return all(
        Path(path).exists() or (workspace / "runs" / path).exists() for path in required_paths
    )


def train_one_epoch(train, model, **options):
    """Override `options` to train one epoch of the tiny preset, which downloads nothing."""
    downloads = dict.fromkeys(options.keys() & {"encoder", "parser", "vectors", "config"})
    return train(model, **options | downloads | {"preset": "tiny", "epochs": 1})


@pytest.fixture(scope="module")
def prepared_environment(tmp_path_factory):
    directory, shops = tmp_path_factory.mktemp("docs"), generate_shops(50)
    with (
        pytest.MonkeyPatch.context() as patch,
        chdir(directory),
        serve_http(MeituanSite(shops, draw_photo)) as url,
    ):
        patch.delenv("MTCOM_WORKSPACE", raising=False)
        patch.setattr(models, "train", partial(train_one_epoch, models.train))
        patch.setattr(crawler, "sample_site", partial(crawler.sample_site, reviews=10))
        crawler.crawl(city="sample", base_url=url, delay=0)
        mtcom.build_dataset()
        for model in ("vecapsnet", "aesal"):
            models.train(model)
        table = pandas.DataFrame(
            {"店名": shop.name, "评论": review.text, "评分": review.star, "时间": review.time}
            for shop in generate_shops(50, seed=1)
            for review in shop.reviews
        )
        table.to_csv("reviews.csv", index=False)
        table.to_excel("reviews.xlsx", index=False)
        Path("dish.jpg").write_bytes(draw_photo("synthetic-5-0-0.jpg"))
        yield directory, url


@pytest.fixture
def site_url(prepared_environment, tmp_path, monkeypatch):
    """The sample site's URL. Also changes into a per-test copy of the prepared directory."""
    monkeypatch.chdir(shutil.copytree(prepared_environment[0], tmp_path / "copy"))
    return prepared_environment[1]


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if any(iter_code_blocks(page, "sh", "console"))],
    ids=lambda page: page.name,
)
def test_shell_examples(page, site_url):
    for script, is_runnable in iter_code_blocks(page, "sh", "console"):
        should_run = is_runnable
        for tokens in iter_commands(script):
            if tokens[:2] == ["python", "-m"] and tokens[2].startswith(("benchmarks.", *PACKAGES)):
                assert find_spec(tokens[2]), tokens
            if "mtcom" not in tokens[:-1] or tokens[0] in ("pip", "git", "cd"):
                continue
            arguments = tokens[tokens.index("mtcom") + 1 :]
            options = parse_arguments(arguments)
            should_run = should_run and tokens[0] == "mtcom" and can_run(arguments, options)
            print("ran" if should_run else "parsed", tokens)
            if should_run:
                arguments = [argument.replace(SAMPLE_URL, site_url) for argument in arguments]
                assert not ROOT_COMMAND.main(arguments, "mtcom", standalone_mode=False), tokens


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if any(iter_code_blocks(page, "python"))],
    ids=lambda page: page.name,
)
def test_python_examples(page, site_url):
    namespace = {"__name__": "__main__"}
    for code, is_runnable in iter_code_blocks(page, "python"):
        assert "crawl(" not in code or "base_url=site.url" in code or not is_runnable
        if is_runnable:
            exec(code, namespace)


@parametrize_pages
def test_calls_commands_and_options_exist(page):
    for code, _ in iter_code_blocks(page, "python"):
        for call in (node for node in ast.walk(ast.parse(code)) if isinstance(node, ast.Call)):
            package, _, name = ast.unparse(call.func).rpartition(".")
            if package in PACKAGES:
                keywords = {keyword.arg: None for keyword in call.keywords if keyword.arg}
                inspect.signature(get_unpatched_function(package, name)).bind(
                    *call.args, **keywords
                )
    for code, _ in iter_code_blocks(page, "toml"):
        assert tomllib.loads(code)
    for mention in re.findall(r"`mtcom ([a-z-][^`]*)`", read_prose(page)):
        check_options(*resolve_subcommand(re.sub(r"[][()|\\]", " ", mention).split()))
    for package, name in re.findall(rf"`({'|'.join(PACKAGES)})\.(\w+)[`(]", read_prose(page)):
        assert name == "py" or hasattr(PACKAGES[package], name) or find_spec(f"{package}.{name}")


def get_unpatched_function(package, name):
    """Return `package.name`, bypassing the patches of `prepared_environment`."""
    return PACKAGES[package].__getattr__(name)


@parametrize_pages
def test_link_targets_exist(page):
    for target, anchor in re.findall(r"]\((?!\w+:)([^)#]*)#?([^)]*)\)", read_prose(page)):
        path = page.parent / target if target else page
        assert path.exists(), target
        assert not anchor or anchor in get_anchors(path), f"{target}#{anchor}"
