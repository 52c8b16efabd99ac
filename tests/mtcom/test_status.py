from mtcom import build_dataset, workspace_status
from mtcom.records import Consensus, Review
from mtcom.store.consensus import write_consensus
from mtcom.store.reviews import add_reviews
from testkit.stores import make_review, populate_store


def test_missing_workspace_is_reported_and_not_created(mtcom, workspace):
    status = mtcom("status", "--json").json
    assert (status["reviews"], status["photos"]) == (0, 0)
    assert "mtcom import" in mtcom("status").stdout
    assert not workspace.root.exists()


def test_next_step_follows_workspace_state(tmp_path):
    populate_store(tmp_path, [make_review(0, shop_id="7")])
    assert workspace_status(workspace=tmp_path).next_step == "mtcom build --min-photos 0"

    with_photos = [make_review(1, photos=("a", "b", "c"))]
    status = workspace_status(workspace=populate_store(tmp_path, with_photos, missing="bc"))
    assert (status.reviews, status.shops, status.photos, status.photos_missing) == (2, 1, 1, 2)
    assert status.stars == {"1": 1, "2": 1, "3": 0, "4": 0, "5": 0}
    assert status.next_step == "mtcom photos"

    assert (
        workspace_status(workspace=populate_store(tmp_path, with_photos)).next_step == "mtcom build"
    )
    build_dataset(workspace=tmp_path)
    assert workspace_status(workspace=tmp_path).next_step == "mtcom train vecapsnet"
    assert (
        workspace_status(workspace=populate_store(tmp_path, [make_review(2)])).next_step
        == "mtcom build"
    )


def test_rebuild_suggestion_uses_previous_options(store, caplog):
    root = store.workspace.root
    add_reviews(store, [Review(text="好吃", rating=5), Review(text="", rating=1)])
    build_dataset(min_photos=0, balance=7, workspace=root)
    write_consensus(store, 2, Consensus(disputed=("service",)))
    assert workspace_status(workspace=root).next_step == "mtcom build --balance 7 --min-photos 0"
    build_dataset(min_photos=0, workspace=root)
    assert "leave out 1 reviews that have human labels" in caplog.text


def test_edited_annotation_makes_dataset_stale(store):
    root = store.workspace.root
    add_reviews(store, [Review(text="好吃", rating=5)])
    write_consensus(store, 1, Consensus(disputed=("service",)))
    build_dataset(min_photos=0, workspace=root)
    status = workspace_status(workspace=root)
    assert (status.dataset_lacks, status.suggestion) == ((), "mtcom label")
    write_consensus(store, 1, Consensus(disputed=("tastes",)))
    status = workspace_status(workspace=root)
    assert (status.dataset_lacks, status.next_step) == (("labels",), "mtcom build --min-photos 0")
