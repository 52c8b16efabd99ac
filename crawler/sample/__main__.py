"""Serve the sample site, whose reviews and photos are synthetic, until Ctrl-C."""

import argparse
import time

from crawler.sample.site import sample_site
from mtcom.errors import UserError

parser = argparse.ArgumentParser("python -m crawler.sample", description=__doc__)
parser.add_argument("--port", type=int, default=8765)
parser.add_argument("--reviews", type=int, default=600)
options = parser.parse_args()
try:
    with sample_site(**vars(options)) as site:
        print(f"mtcom crawl --city {site.city} --base-url {site.url} --delay 0", flush=True)
        while True:
            time.sleep(60)
except KeyboardInterrupt:
    parser.exit(130)
except UserError as error:
    parser.error(str(error))
