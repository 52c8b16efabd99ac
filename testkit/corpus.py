"""Small generated datasets whose labels are determined by their words or their photos."""

import io
import random
from dataclasses import replace

from PIL import Image

from mtcom import build_dataset
from mtcom.photos import prepare_photo
from mtcom.records import POLARITIES, Label, Review, Span
from mtcom.store.database import open_store
from mtcom.store.photos import add_photo
from mtcom.store.reviews import add_reviews
from mtcom.workspace import Workspace

OPINIONS = ("很差", "一般", "很好")
SUBJECTS = {"tastes": ("味道", "毛肚"), "service": ("服务员", "老板")}
COLOURS = ((220, 30, 30), (30, 220, 30), (30, 30, 220))


def make_image(polarity, shade=0):
    """Return a solid-colour PNG whose colour encodes the class index `polarity`."""
    file = io.BytesIO()
    Image.new("RGB", (48, 32), tuple(value + 5 * shade for value in COLOURS[polarity])).save(
        file, "PNG"
    )
    return file.getvalue()


def make_text_review(rng):
    """Return review fields with a label per aspect, and a span for each mentioned aspect."""
    text, labels, spans = f"第{rng.randrange(10**6)}次，", [], []
    for aspect in rng.sample(sorted(SUBJECTS), 2):
        polarity = rng.randrange(4)
        labels.append(Label(aspect, None, POLARITIES[polarity], "corpus"))
        if polarity < 3:
            subject = rng.choice(SUBJECTS[aspect])
            spans.append(
                Span(len(text), len(text) + len(subject), aspect, POLARITIES[polarity], "corpus")
            )
            text += f"{subject}{OPINIONS[polarity]}，"
    return {"text": text, "labels": tuple(labels), "spans": tuple(spans), "spans_complete": True}


def make_terms_only_review(rng):
    return {**make_text_review(rng), "labels": ()}


def make_photo_review(rng):
    """Return review fields whose label only the photo colour predicts. 10% have no photo."""
    polarity = rng.randrange(3)
    count = rng.choices((0, 1, 3), (1, 6, 3))[0]
    return {
        "text": f"看图{rng.randrange(10**6)}",
        "labels": (Label("general", None, POLARITIES[polarity], "corpus"),),
        "photos": tuple(f"file:{polarity}{rng.randrange(5)}" for _ in range(count)),
    }


def make_rated_review(rng):
    """Return unlabelled review fields: a rating and a tag, from which `build` derives labels."""
    stars = rng.choice((1, 3, 5))
    return {
        "text": f"第{rng.randrange(10**6)}次，味道{OPINIONS[stars // 2]}",
        "rating": float(stars),
        "tags": (rng.choice(("服务热情", "味道赞")),),
        "split": None,
    }


def make_workspace(directory, make_review, count=200, make_photo=make_image, **recipe):
    """Store `count` reviews from `make_review(rng)`, and build the dataset with `recipe`."""
    rng = random.Random(0)
    splits = ("train",) * 8 + ("validation", "test")
    reviews = [
        Review(**{"review_id": str(index), "split": splits[index % 10], **make_review(rng)})
        for index in range(count)
    ]
    with open_store(Workspace(directory), create=True) as store:
        add_reviews(store, reviews)
        for key in {key for review in reviews for key in review.photos}:
            add_photo(store, key, prepare_photo(make_photo(int(key[-2]), int(key[-1]))))
    build_dataset(workspace=directory, min_photos=0, **recipe)
    return directory


def make_partly_annotated_review(rng, gold_fraction=0.2):
    """Return review fields with gold labels, or else with a text for the lexicon to label.

    The gold labels call 一般 negative, where the lexicon calls it neutral.
    """
    fields = make_text_review(rng)
    labels = tuple(
        replace(label, polarity="negative") if label.polarity == "neutral" else label
        for label in fields["labels"]
    )
    is_gold = rng.random() < gold_fraction
    return {"text": fields["text"], "labels": labels if is_gold else (), "split": None}
