import logging
import queue
from logging.handlers import QueueHandler

from mtcom import progress


def test_progress_is_logged_without_terminal(monkeypatch, caplog):
    monkeypatch.setattr(progress, "FIRST_LOG_DELAY_SECONDS", 0.01)
    monkeypatch.setattr(progress, "LOG_INTERVAL_SECONDS", 0.01)
    records = queue.SimpleQueue()
    monkeypatch.setattr(progress.logger, "handlers", [QueueHandler(records)])
    with caplog.at_level(logging.INFO, "mtcom"), progress.show_progress() as bars:
        for index in bars.track(range(2000), description="Photos"):
            if index == 5:
                lines = (records.get(timeout=30).getMessage() for _ in range(1000))
                assert "Photos: 5 of 2,000" in lines
