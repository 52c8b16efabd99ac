"""Combine several annotators' answers on a review by majority vote."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence

from mtcom.records import Answer, Consensus, Label, Polarity, Span, Task


def group_answers_by_review(tasks: Iterable[Task]) -> dict[int, list[Answer]]:
    """Return each annotator's one effective answer on each review, keyed by row id."""
    tasks_by_review = defaultdict(list)
    for task in sorted(tasks, key=lambda task: task.key):
        tasks_by_review[task.review].append(task)
    return {row_id: _select_answers(tasks) for row_id, tasks in tasks_by_review.items()}


def _select_answers(tasks: Sequence[Task]) -> list[Answer]:
    """Select each annotator's ground-truth answer, or else their latest, from a review's `tasks`.

    One server never gives two tasks the same id. Such tasks come from different servers, where
    equal user ids are different people, so both answers count.
    """
    entries = [(task, answer) for task in tasks for answer in task.answers]
    ranked = sorted(
        entries,
        key=lambda entry: (
            entry[1].ground_truth,
            entry[1].updated_at or entry[0].updated_at,
            entry[0].id,
        ),
    )
    best_task_ids = {answer.annotator: task.id for task, answer in ranked}
    return [answer for task, answer in entries if task.id == best_task_ids[answer.annotator]]


def group_labels_by_aspect(answers: Iterable[Answer]) -> dict[str, list[Label]]:
    labels = defaultdict(list)
    for answer in answers:
        for label in answer.labels:
            labels[label.aspect].append(label)
    return dict(sorted(labels.items()))


def compute_consensus(answers: Sequence[Answer]) -> Consensus:
    """Take the majority. Ground-truth answers alone decide whatever they do not leave blank."""
    ground_truths = [answer for answer in answers if answer.ground_truth]
    votes = group_labels_by_aspect(answers) | group_labels_by_aspect(ground_truths)
    labels, disputed = [], []
    for aspect, aspect_labels in votes.items():
        if polarity := _find_plurality(label.polarity for label in aspect_labels):
            stars = _find_plurality(
                label.stars for label in aspect_labels if label.polarity == polarity
            )
            labels.append(Label(aspect, stars, polarity, "human"))
        else:
            disputed.append(aspect)
    spans, is_complete = _combine_spans(
        [answer.spans for answer in ground_truths if answer.spans is not None]
        or [answer.spans for answer in answers if answer.spans is not None]
    )
    return Consensus(tuple(labels), tuple(disputed), spans, is_complete)


def _combine_spans(span_sets: Sequence[tuple[Span, ...]]) -> tuple[tuple[Span, ...], bool]:
    """Return the majority spans, and whether all other text is known to contain no term."""
    votes: defaultdict[tuple[int, int], list[Polarity]] = defaultdict(list)
    for span_set in span_sets:
        for span in span_set:
            votes[span.start, span.end].append(span.polarity)
    spans, is_complete = [], bool(span_sets)
    for (start, end), polarities in sorted(votes.items()):
        polarity = _find_plurality(polarities)
        if 2 * len(polarities) > len(span_sets) and polarity:
            spans.append(Span(start, end, None, polarity, "human"))
        elif 2 * len(polarities) >= len(span_sets):
            is_complete = False
    return tuple(spans), is_complete


def _find_plurality[Vote: Hashable](votes: Iterable[Vote]) -> Vote | None:
    """Return the most frequent value in `votes`, or None on a tie."""
    (top_vote, top_count), *runners_up = Counter(votes).most_common(2)
    return None if runners_up and runners_up[0][1] == top_count else top_vote
