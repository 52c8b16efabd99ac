from testkit.crawl_fidelity import measure_crawl_fidelity


def test_crawl_command_stores_real_reviews_unchanged(shared):
    dump_path, photo_directory = (
        shared / "meituan/dumps/wuhan-hotpot.xlsx",
        shared / "data/food-photos",
    )
    counts = measure_crawl_fidelity(dump_path, photo_directory, limit=150)
    assert counts["stored"] == counts["served"] >= 140
    assert (counts["lost"], counts["repeated"], counts["changed"]) == (0, 0, 0)
    assert counts["photos"] > 100
