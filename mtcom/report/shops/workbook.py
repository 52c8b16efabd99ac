"""Write the page's statistics, and every input row with its findings, as an Excel workbook."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import date
from typing import BinaryIO

from mtcom.records import Polarity
from mtcom.report.language import Translator
from mtcom.report.shops.changes import MAX_LOW_RATING
from mtcom.report.shops.collector import ReviewCollector
from mtcom.report.shops.statistics import Group, Statistics
from mtcom.report.shops.terms import Row
from mtcom.xlsx import Cell, Column, open_workbook

Sheet = tuple[list[Column], Iterable[Sequence[Cell]]]

_POLARITIES: tuple[Polarity, ...] = ("negative", "positive")
_EXACT_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,8}|-?(?:0|[1-9][0-9]{0,8})\.[0-9]{0,5}[1-9]")


class ShopWorkbook:
    """`aspects` are those that get columns. A run that predicts only terms has none."""

    def __init__(
        self, collector: ReviewCollector, aspects: Sequence[str], translate: Translator
    ) -> None:
        self._collector, self._translate = collector, translate
        self._aspect_names = collector.get_aspect_names(translate)
        self._aspects = aspects or list(self._aspect_names)
        self._statistics = Statistics(collector.database)

    def write(
        self,
        file: BinaryIO,
        rows: Iterable[Row],
        input_columns: Sequence[str],
        text_columns: Collection[str],
    ) -> None:
        """Consume `rows`, from `ReviewCollector.record_rows`, and write all sheets to `file`.

        A row has its `file` name and its `cells`, keyed by `input_columns`. Plain numbers in them
        become numeric cells, except in `text_columns`.
        """
        _ = self._translate
        summaries = {
            _("Shops"): self._build_shops,
            _("Months"): self._build_months,
            _("Changes"): self._build_changes,
            _("Urgent reviews"): self._build_urgent,
        }
        with open_workbook(file, [*summaries, _("All reviews")]) as workbook:
            reviews = self._build_reviews(rows, input_columns, text_columns)
            workbook.write_sheet(_("All reviews"), *reviews)
            for name, build_sheet in summaries.items():
                workbook.write_sheet(name, *build_sheet())

    def _build_reviews(
        self, rows: Iterable[Row], input_columns: Sequence[str], text_columns: Collection[str]
    ) -> Sheet:
        _ = self._translate
        added_columns = [
            Column(_("Source file"), 16),
            Column(_("Shop key"), 16),
            Column(_("Day in China"), style="date"),
            Column(_("Month")),
            Column(_("Rating out of 5")),
            Column(_("Repeat"), 8),
            Column(_("Urgent")),
            *(
                Column(_("{aspect} (predicted)", aspect=self._aspect_names[aspect]))
                for aspect in self._aspects
            ),
            Column(_("Complaint terms"), 30),
            Column(_("Praise terms"), 30),
        ]
        columns = [Column(name, 30 if name in text_columns else 14) for name in input_columns]
        for column in added_columns:  # a pivot table needs distinct headers
            suffix = " (mtcom)" * (column.name in input_columns)
            columns.append(column._replace(name=column.name + suffix))
        polarity_names = {name: _(name) for name in ("negative", "neutral", "positive")}
        repeat_names = (_("no"), _("yes"))

        def format_row(row: Row) -> list[Cell]:
            findings, day = row["findings"], row["day"]
            cells = [
                float(cell)
                if (cell := row["cells"].get(name))
                and name not in text_columns
                and _EXACT_NUMBER.fullmatch(cell)
                else cell
                for name in input_columns
            ]
            cells += [row["file"], row["shop"], day, day and day.isoformat()[:7], row["rating"]]
            cells.append(repeat_names[row["is_repeat"]])
            if findings.text or findings.opinions:
                cells.append(self._join_kinds(match.kind for match in findings.urgent))
                cells += map(polarity_names.get, map(findings.opinions.get, self._aspects))
                cells += (
                    "; ".join(term.phrase for term in findings.terms if term.polarity == polarity)
                    for polarity in _POLARITIES
                )
            return cells

        return columns, map(format_row, rows)

    def _build_shops(self) -> Sheet:
        _ = self._translate
        columns = [*self._list_shop_columns(), *self._list_group_columns()]
        rows = [
            [*self._format_shop(group.key), *self._format_group(group, _POLARITIES)]
            for group in self._collector.shop_groups
        ]
        total = self._format_group(self._collector.total, _POLARITIES)
        return [*columns, Column(_("Most praised"), 40)], [*rows, [_("All shops"), None, *total]]

    def _build_months(self) -> Sheet:
        def iter_rows() -> Iterator[list[Cell]]:
            for shop in self._collector.shops:
                statistics = Statistics(self._collector.database, shop.index)
                for group in statistics.compute_groups("month"):
                    cells = self._format_group(group, ["negative"])
                    yield [*self._format_shop(shop.index), group.key, *cells]

        month = Column(self._translate("Month"))
        return [*self._list_shop_columns(), month, *self._list_group_columns()], iter_rows()

    def _build_changes(self) -> Sheet:
        _, periods = self._translate, self._collector.comparison or ()
        columns = [*self._list_shop_columns(), Column(_("Measure"), 20), Column(_("Change"))]
        for period in (_("Previous period"), _("Latest period")):
            columns += [Column(period, 24), *self._list_proportion_columns(period)]
        rows: list[list[Cell]] = []
        for change in self._collector.changes:
            measure = _("Ratings of {stars} stars or fewer", stars=MAX_LOW_RATING)
            rows.append(
                [
                    *self._format_shop(change.shop),
                    self._aspect_names[change.aspect] if change.aspect else measure,
                    _("Worse") if change.is_worse else _("Better"),
                ]
            )
            proportions = (change.previous, change.latest)
            for days, proportion in zip(periods, proportions, strict=True):
                rows[-1] += [
                    _("{first} to {last}", **days._asdict()),
                    *proportion,
                    proportion.value,
                ]
        return columns, rows

    def _build_urgent(self) -> Sheet:
        _ = self._translate
        columns = [
            Column(_("Day in China"), style="date"),
            *(column._replace(style="top") for column in self._list_shop_columns()),
            Column(_("Rating out of 5"), style="top"),
            Column(_("Urgent"), 16, "wrapped"),
            Column(_("What the customer wrote"), 90, "wrapped"),  # a header that `import` skips
        ]
        return columns, (
            [
                date.fromisoformat(review.day) if review.day else None,
                *self._format_shop(review.shop),
                review.rating,
                self._join_kinds(review.kinds),
                review.text,
            ]
            for review in self._statistics.iter_urgent_reviews()
        )

    def _list_shop_columns(self) -> list[Column]:
        _ = self._translate
        return [Column(_("Shop key"), 16), Column(_("Shop"), 20)]

    def _format_shop(self, index: int) -> list[Cell]:
        shop = self._collector.shops[index]
        return [shop.key, shop.name]

    def _list_proportion_columns(self, name: str) -> list[Column]:
        _ = self._translate
        return [
            Column(_("{name}: complaints", name=name)),
            Column(_("{name}: mentions", name=name)),
            Column(_("{name}: complaint rate", name=name), style="percent"),
        ]

    def _list_group_columns(self) -> list[Column]:
        _ = self._translate
        columns = [
            Column(_("Reviews")),
            Column(_("With text")),
            Column(_("Mean rating"), style="decimal"),
            Column(_("Urgent")),
        ]
        for aspect in self._aspects:
            columns += self._list_proportion_columns(self._aspect_names[aspect])
        return [*columns, Column(_("Most complained of"), 40)]

    def _format_group(self, group: Group, polarities: Sequence[Polarity]) -> list[Cell]:
        cells: list[Cell] = [group.review_count, group.text_count, group.rating, group.urgent_count]
        for aspect in self._aspects:
            counts = group.counts.get(aspect, Counter())
            complaints, total = counts["negative"], counts.total()
            cells += [complaints, total, complaints / total if total else None]
        return cells + [
            "; ".join(f"{phrase} ({count})" for phrase, count in group.terms[polarity])
            for polarity in polarities
        ]

    def _join_kinds(self, kinds: Iterable[str]) -> str:
        return "; ".join(self._translate(kind.replace("_", " ")) for kind in dict.fromkeys(kinds))
