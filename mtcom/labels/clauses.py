"""Parse a text clause by clause, and attach each opinion to its target term."""

from dataclasses import dataclass

from mtcom.labels.scanner import (
    AMOUNT,
    DEGREE,
    HEADING,
    HYPOTHETICAL,
    NEGATION,
    OPINION,
    PAUSE,
    SECTION_END,
    SOFTENER,
    TERM,
    TOPIC,
    Scanner,
)
from mtcom.records import GENERAL

# Maximum distances, in characters, between related tokens.
_MAX_TERM_GAP = 8  # between a term and an opinion in the same clause
_MAX_TOPIC_GAP = 2
_MAX_AMOUNT_GAP = 4
_MAX_NEGATION_GAP = 3
_MAX_CONJUNCTION_GAP = 2
_MAX_CARRYOVER_GAP = 5  # from a clause's start to an opinion on the previous clause's term
_MAX_HEADING_GAP = 2  # from a heading to punctuation that does not end its section

# A positive opinion scores 1 and a negative opinion -1.
_NEGATED_NEGATIVE_SCORE = 0.75  # 不贵
_NEGATED_AMOUNT_SCORE = -0.3  # 店面不大, where the term is not itself a quality or an amount

_UNSET_OFFSET = -100  # farther from any offset than every maximum gap


@dataclass(slots=True)
class Mention:
    """A text span that mentions an aspect, with the sum and count of its opinion scores."""

    aspect: str
    start: int
    end: int
    kind: int  # TERM, TOPIC, HEADING, or OPINION for opinions with no target term
    sign: int = 0
    score_sum: float = 0
    opinion_count: int = 0

    def add_opinion(self, score: float) -> None:
        self.score_sum += score
        self.opinion_count += 1


def find_mentions(scanner: Scanner, text: str) -> list[Mention]:
    """Return the aspect mentions in `text`, in time linear in its length."""
    parser = _ClauseParser(scanner, text)
    parser.parse_text()
    return parser.mentions


class _ClauseParser:
    def __init__(self, scanner: Scanner, text: str) -> None:
        self.scanner, self.text = scanner, text
        self.mentions: list[Mention] = []
        self.subject: Mention | None = None  # the latest term, topic or heading
        self.section: Mention | None = None  # the current section's heading
        self.pending_scores: list[float] = []  # opinions whose term may follow: 好棒的烤鸭
        self.conjoined_pairs: list[tuple[Mention, Mention]] = []  # terms joined as in 环境和服务
        self.clause_start = self.negation_start = 0
        self.in_hypothetical = False
        self.subject_end = self.negation_end = self.softener_end = self.degree_end = _UNSET_OFFSET

    def parse_text(self) -> None:
        tokens, matches = self.scanner.tokens, self.scanner.find_matches(self.text)
        for match_index, (token_index, start, end) in enumerate(matches):
            kind, aspect, sign, needs_boundary = tokens[token_index]
            if kind >= HEADING:
                self._end_clause(kind, start, end)
                if aspect:
                    self.subject = self.section = Mention(aspect, start, end, HEADING, sign)
                    self.mentions.append(self.section)
                    self.subject_end = end
            elif needs_boundary and not self._is_standalone_word(matches, match_index):
                continue
            elif aspect and (kind == TERM or (kind == TOPIC and start != self.softener_end)):
                self._handle_subject(kind, aspect, sign, start, end)
            elif kind <= AMOUNT:
                self._handle_opinion(kind, aspect, sign, start, end)
            elif kind == DEGREE:
                self.degree_end = end
            elif kind == NEGATION:
                self.negation_start, self.negation_end = start, end
            elif kind == SOFTENER:
                self.softener_end = end
            elif kind == HYPOTHETICAL:
                self.in_hypothetical = True
        self._end_clause(SECTION_END, len(self.text), len(self.text))
        if self.conjoined_pairs:
            self._propagate_opinions()

    def _is_standalone_word(self, matches: list[tuple[int, int, int]], match_index: int) -> bool:
        """Return whether the match is a separate word, as 大 is in 很大 but not in 大理."""
        _, start, end = matches[match_index]
        before, after = self.text[start - 1 : start], self.text[end : end + 1]
        if self.text[start].isascii():
            return not any(
                character.isascii() and character.isalpha() for character in (before, after)
            )
        if not after.isalpha() or after in self.scanner.fillers:
            return True
        if start in (self.degree_end, self.negation_end, self.softener_end):
            return True
        # Between a term and another known word, as in 环境好服务差.
        adjoins_next = match_index + 1 < len(matches) and matches[match_index + 1][1] == end
        return adjoins_next and start == self.subject_end

    def _handle_subject(self, kind: int, aspect: str, sign: int, start: int, end: int) -> None:
        subject = self.subject
        if subject and (subject.aspect != aspect or subject.kind == HEADING):
            subject = None
        if (
            subject
            and sign
            and subject.kind == TERM
            and not (subject.sign or subject.opinion_count)
        ):
            subject.sign = sign  # in 烤鸭的味道, the term is still 烤鸭
        elif subject and start == self.subject_end:  # 麻辣 + 牛肉 + 面 is one term
            if kind <= subject.kind:
                subject.end, subject.kind, subject.sign = end, kind, sign
        elif subject and kind == TOPIC and not self.text[end : end + 1].isalpha():
            return  # 汤很辣 is still about the soup
        else:
            subject = Mention(aspect, start, end, kind, sign)
            self.mentions.append(subject)
            in_range = start - self.subject_end <= _MAX_CONJUNCTION_GAP
            gap = self.text[self.subject_end : start] if in_range else ""
            if self.subject and gap in self.scanner.conjunctions:
                self.conjoined_pairs.append((self.subject, subject))
            self.subject = subject
        self.subject_end = end
        if self.pending_scores:
            self._assign_pending_scores(subject)
        if start == self.negation_end and sign > 0 and not self.in_hypothetical:  # 没有停车位
            subject.add_opinion(-1)
        self.negation_end = _UNSET_OFFSET

    def _handle_opinion(
        self, kind: int, aspect: str | None, sign: int, start: int, end: int
    ) -> None:
        negated = start - self.negation_end <= _MAX_NEGATION_GAP
        self.negation_end = _UNSET_OFFSET
        if self.in_hypothetical:
            return
        subject = self._find_subject(start)
        score: float = -1 if kind == TOPIC else sign  # only softened topics reach here: 有点甜
        if kind == AMOUNT:
            if not subject or subject.kind == TOPIC or start - self.subject_end > _MAX_AMOUNT_GAP:
                return
            score = -1 if start == self.softener_end else sign * (subject.sign or 1)
        if negated and score < 0:
            score = _NEGATED_NEGATIVE_SCORE
        elif negated:
            score = (
                _NEGATED_AMOUNT_SCORE if kind == AMOUNT and subject and not subject.sign else -score
            )

        if subject and aspect in (None, subject.aspect):
            subject.add_opinion(score)
        elif aspect:
            start = self.negation_start if negated else start
            self.mentions.append(Mention(aspect, start, end, OPINION, 0, score, 1))
        else:
            self.pending_scores.append(score)

    def _find_subject(self, start: int) -> Mention | None:
        """Return the target of the opinion at offset `start`, or None if none is in range."""
        subject = self.subject
        if subject is None:
            return None
        if subject.kind == TOPIC:
            in_range = start - self.subject_end <= _MAX_TOPIC_GAP
        elif self.subject_end >= self.clause_start:
            in_range = start - self.subject_end <= _MAX_TERM_GAP
        else:
            in_range = start - self.clause_start <= _MAX_CARRYOVER_GAP
        return subject if in_range else None

    def _end_clause(self, kind: int, start: int, end: int) -> None:
        subject, section = self.subject, self.section
        if start == self.negation_end and subject and start - self.subject_end <= _MAX_AMOUNT_GAP:
            subject.add_opinion(-1)  # 分量不够
        if self.pending_scores and section:
            self._assign_pending_scores(section)
        elif self.pending_scores:
            self.mentions.append(Mention(GENERAL, self.clause_start, start, OPINION))
            self._assign_pending_scores(self.mentions[-1])
        if not section or start - section.end > _MAX_HEADING_GAP or section.opinion_count:
            if kind != PAUSE or (subject and self.clause_start - self.subject_end > _MAX_TERM_GAP):
                self.subject = None
            if kind == SECTION_END:
                self.section = None
        self.clause_start = end
        self.negation_end = _UNSET_OFFSET
        self.in_hypothetical = False

    def _propagate_opinions(self) -> None:
        """Apply an opinion before or after a list of conjoined terms to every term in it."""
        reversed_pairs = [(second, first) for first, second in reversed(self.conjoined_pairs)]
        for source, target in reversed_pairs + self.conjoined_pairs:
            if not target.opinion_count:
                target.score_sum, target.opinion_count = source.score_sum, source.opinion_count

    def _assign_pending_scores(self, mention: Mention) -> None:
        mention.score_sum += sum(self.pending_scores)
        mention.opinion_count += len(self.pending_scores)
        self.pending_scores = []
