"""The PyABSA worker of `benchmarks.predict`, run by PyABSA's Python. Writes reviews per second."""

import json
import os
import sys
import time
from pathlib import Path
from unittest.mock import patch

import requests

# PyABSA checks online for news and updates. Make those requests fail.
patch("requests.Session.send", side_effect=requests.ConnectionError).start()

from pyabsa import AspectPolarityClassification as Task  # noqa: E402
from pyabsa.tasks.AspectPolarityClassification.instructor import ensembler  # noqa: E402

job = json.loads(Path(sys.argv[1]).read_bytes())
os.chdir(Path(sys.argv[1]).parent)  # PyABSA writes cache files to the working directory
config = Task.APCConfigManager.get_apc_config_chinese()
config.model = Task.APCModelList.BERT_SPC  # the cheapest: one encoder pass per pair
config.model_name, config.dataset_name, config.task_name = "bert_spc", "generated", "apc"
config.pretrained_bert, config.device = job["encoder"], job["device"]
config.embed_dim = config.hidden_dim = 768
config.lsa, config.output_dim = False, 4
config.max_seq_len = len(job["texts"][0]) + 7  # the aspect twice, and three special tokens
config.index_to_label = {index: str(index) for index in range(4)}
config.label_to_index = {str(index): index for index in range(4)}
network = ensembler.APCEnsembler(config, load_dataset=False)
classifier = Task.SentimentClassifier((network, config, network.tokenizer))

pairs = [f"[B-ASP]{aspect}[E-ASP]{text}" for text in job["texts"] for aspect in job["aspects"]]
classifier.predict(pairs[:2], print_result=False, ignore_error=False)
start = time.perf_counter()
results = classifier.predict(pairs, print_result=False, ignore_error=False)
seconds = time.perf_counter() - start
assert sum(len(result["sentiment"]) for result in results) == len(pairs)
Path(sys.argv[2]).write_text(str(len(job["texts"]) / seconds), "ascii")
