"""Count the real reviews that `mtcom crawl` loses, duplicates or changes.

Each row of a Meituan dump is served on loopback as a review with a unique id, seeded tags, and
photos from a directory. The installed command crawls the city. The store is then compared with the
served data, field by field: shop, text, rating, time, tags, and each photo's pixels. Texts in which
the store masked a phone number or an e-mail address are counted separately.
"""

import argparse
from pathlib import Path

from benchmarks.measure import SHARED_DIRECTORY, print_table
from testkit.crawl_fidelity import measure_crawl_fidelity


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--dump", type=Path, default=SHARED_DIRECTORY / "meituan/dumps/wuhan-hotpot.xlsx"
    )
    parser.add_argument("--photos", type=Path, default=SHARED_DIRECTORY / "data/food-photos")
    parser.add_argument("--reviews", type=int, help="maximum review count; default: all")
    options = parser.parse_args()
    if not (options.dump.is_file() and options.photos.is_dir()):
        parser.error("pass the dump and a directory of JPEG photos with --dump and --photos")
    counts = measure_crawl_fidelity(options.dump, options.photos, options.reviews)
    print_table(
        [name.capitalize() for name in counts], [[f"{count:,}" for count in counts.values()]]
    )
    raise SystemExit(any(counts[name] for name in ("lost", "repeated", "changed")))


if __name__ == "__main__":
    main()
