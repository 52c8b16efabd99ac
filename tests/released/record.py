"""Write a small synthetic workspace in the installed release's formats, and its expected contents.

Run `python -m tests.released.record tests/released/VERSION` once for a release that changes a
format. The archives of earlier releases are never regenerated.
"""

import contextlib
import hashlib
import json
import shutil
import sys
import tempfile
from dataclasses import asdict
from pathlib import Path

import orjson

import annotation
import crawler
import models
import mtcom
from crawler.sample.photos import draw_photo
from crawler.sample.protocol import MeituanSite
from crawler.sample.reviews import generate_shops
from crawler.sample.server import serve_http
from mtcom.records import SPLITS
from mtcom.store.checkpoints import read_checkpoints
from mtcom.store.consensus import read_consensus
from mtcom.store.database import open_store
from mtcom.store.rows import read_reviews
from mtcom.store.tasks import read_tasks
from mtcom.workspace import Workspace
from testkit.exports import make_annotation, make_choice_result, make_term_result

TEXT = "毛肚很好吃，服务员态度很差，价格很实惠。"
TRAINING = {"epochs": 12, "patience": 12, "batch_size": 8}
SETTINGS = {
    "vecapsnet": {
        "training": TRAINING,
        "network": {"vector_width": 8, "hidden_width": 8, "stem_width": 4, "attention_width": 8},
    },
    "aesal": {
        "training": TRAINING | {"learning_rate": 2e-2, "encoder_learning_rate": 2e-2},
        "photos": {"encoder": "photo-encoder", "size": 16, "grid": 2},
        "network": {"encoder": "text-encoder", "window": 32},
    },
}


def read_contents(directory):
    """Return the contents of the store and the dataset in `directory` as JSON values."""
    with open_store(Workspace(directory)) as store:
        store_contents = {
            "reviews": list(read_reviews(store)),
            "photos": store.connection.execute("SELECT key, status, sha256 FROM photos").fetchall(),
            "progress": read_checkpoints(store, ""),
            "tasks": read_tasks(store),
            "verdicts": read_consensus(store),
        }
    dataset = mtcom.open_dataset(directory / "dataset")
    rows = {split: [] for split in SPLITS}
    for split in SPLITS:
        for table in dataset.batches(split):
            rows[split] += table.to_pylist()
    return _to_json_value(
        store_contents | {"manifest": dataset.manifest.model_dump(), "dataset": rows}
    )


def compute_predictions(directory, model):
    """Return predictions for `TEXT`, with and without a photo, and the test split's scores."""
    predictor = models.Predictor(model, workspace=directory)
    photo = min(directory.glob("photos/*/*.jpg"))
    scores = asdict(models.evaluate(model, data=directory / "dataset", workspace=directory))
    return _to_json_value(
        {
            "text": predictor.predict(TEXT),
            "photo": predictor.predict(TEXT, photos=[photo]),
            "scores": {name: scores[name] for name in ("reviews", "accuracy", "macro_f1")},
        }
    )


def _to_json_value(value):
    def serialize_value(item):
        return hashlib.sha256(item).hexdigest() if isinstance(item, bytes) else asdict(item)

    options = orjson.OPT_NON_STR_KEYS | orjson.OPT_PASSTHROUGH_DATACLASS
    return orjson.loads(orjson.dumps(value, default=serialize_value, option=options))


def _populate_store(directory):
    """Store a crawl in which most photo downloads fail, one imported row and one annotation."""

    def draw_selected_photo(name):
        return draw_photo(name) if name.endswith(("0-0.jpg", "20-1.jpg")) else None

    with serve_http(MeituanSite(generate_shops(40), draw_selected_photo)) as url:
        crawler.crawl(city="sample", base_url=url, delay=0, photos=False, workspace=directory)
        crawler.download_photos(size=24, delay=0, allow_hosts=[url], workspace=directory)
    Path("more.csv").write_text(f"id,评论,星级,口味\nfile-1,{TEXT},4,4.5\n", encoding="utf-8")
    mtcom.import_files("more.csv", workspace=directory)
    task_annotation = make_annotation(
        1, make_choice_result("service", "1"), make_term_result(0, 2, "positive")
    )
    task = {
        "id": 1,
        "data": {"review_id": "file-1", "text": TEXT},
        "annotations": [task_annotation],
    }
    Path("export.json").write_bytes(orjson.dumps([task]))
    annotation.export("export.json", workspace=directory)


def _write_encoders(directory):
    """Write untrained encoders. The tiny preset's encoder would take 5 MB for its vocabulary."""
    from transformers import BertConfig, BertModel, BertTokenizer, ViTConfig, ViTModel

    characters = {
        character for review in read_contents(directory)["reviews"] for character in review["text"]
    }
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *sorted(characters)]
    dimensions = {
        "hidden_size": 16,
        "intermediate_size": 16,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
    }
    BertTokenizer(vocab={token: index for index, token in enumerate(tokens)}).save_pretrained(
        "text-encoder"
    )
    text_config = BertConfig(vocab_size=len(tokens), max_position_embeddings=64, **dimensions)
    BertModel(text_config).save_pretrained("text-encoder")
    ViTModel(ViTConfig(image_size=16, patch_size=4, **dimensions)).save_pretrained("photo-encoder")
    Path("photo-encoder/preprocessor_config.json").write_bytes(b"{}")


def record_release(archive_path):
    with (
        tempfile.TemporaryDirectory() as temporary_directory,
        contextlib.chdir(temporary_directory),
    ):
        directory = Path("workspace")
        _populate_store(directory)
        mtcom.build_dataset(min_photos=0, workspace=directory)
        _write_encoders(directory)
        recorded = {"contents": read_contents(directory), "answers": {}}
        for model, settings in SETTINGS.items():
            run = models.train(model, preset="tiny", config=settings, workspace=directory).run
            relocated_metadata = json.loads((run / "run.json").read_bytes()) | {
                "dataset_folder": "dataset"
            }
            (run / "run.json").write_bytes(
                orjson.dumps(relocated_metadata, option=orjson.OPT_INDENT_2)
            )
            recorded["answers"][model] = compute_predictions(directory, model)
        shutil.copytree(
            directory, "archive/workspace", ignore=shutil.ignore_patterns(".*", "cache")
        )
        Path("archive/recorded.json").write_bytes(orjson.dumps(recorded))
        shutil.make_archive(str(archive_path), "zip", "archive")


if __name__ == "__main__":
    record_release(Path(sys.argv[1]).absolute())
