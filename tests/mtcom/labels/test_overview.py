import pytest

from mtcom.errors import UserError
from mtcom.labels.overview import MappedTag, StoredTag, export_taxonomy, map_tags
from mtcom.records import Review
from mtcom.store.reviews import add_reviews
from mtcom.taxonomy import load_taxonomy, load_workspace_taxonomy


def test_explicit_tags_need_no_store(mtcom, workspace):
    result = mtcom("tags", "服務差(3)", "烧鲥鱼", "天气好", "--json")
    assert result.json == [
        {"tag": "服務差(3)", "aspect": "service", "polarity": "negative"},
        {"tag": "烧鲥鱼", "aspect": "tastes", "polarity": None},
        {"tag": "天气好", "aspect": None, "polarity": None},
    ]
    assert result.stderr == ""
    assert not workspace.root.exists()


def test_stored_tags_are_counted_including_unknown_tags(store, workspace, mtcom):
    assert map_tags(workspace=workspace.root) == ()
    tags = [("天气好", "味道赞"), ("天气好",), ()]
    add_reviews(
        store, [Review(text=str(index), tags=review_tags) for index, review_tags in enumerate(tags)]
    )
    assert map_tags(workspace=workspace.root) == (
        StoredTag("天气好", None, None, 2),
        StoredTag("味道赞", "tastes", "positive", 1),
    )
    output = mtcom("tags").stdout
    assert output.splitlines()[0].split() == ["2", "unknown", "-", "天气好"]
    assert str(workspace.taxonomy) in output


def test_missing_store_error_suggests_import(workspace):
    with pytest.raises(UserError, match="mtcom import"):
        map_tags(workspace=workspace.root)


def test_exported_file_is_editable_and_never_overwritten(mtcom, workspace):
    mtcom("tags", "--export", workspace.taxonomy)
    assert load_workspace_taxonomy(workspace) == load_taxonomy()
    text = workspace.taxonomy.read_text("utf-8")
    edited = text.replace("\n[tags]\n", '\n[tags]\n"天气好" = { aspect = "environment" }\n')
    workspace.taxonomy.write_text(edited, "utf-8")
    with pytest.raises(UserError, match="exists"):
        export_taxonomy(workspace.taxonomy)
    assert map_tags("天气好", workspace=workspace.root) == (
        MappedTag("天气好", "environment", None),
    )
