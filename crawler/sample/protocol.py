"""Handle requests for listings, reviews and photos in Meituan's protocol."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

import orjson

from crawler.sample.server import SiteRequest, SiteResponse

REVIEWS_PATH = "/meishi/api/poi/getMerchantComment"
_LISTING_PATH = re.compile(r"/meishi/(?:(?:c(\d+))?(?:b(\d+))?/)?pn(\d+)/")
_SHOPS_PER_PAGE = 15
_LAST_PAGE = 67


@dataclass(frozen=True, slots=True)
class SiteReview:
    """`star` is the rating times 10, `time` is in epoch milliseconds, `photos` are file names."""

    id: int
    text: str
    star: int
    time: int
    tags: tuple[str, ...] = ()
    photos: tuple[str, ...] = ()


@dataclass
class SiteShop:
    """`reviews` is sorted newest first."""

    id: int
    name: str
    reviews: list[SiteReview] = field(default_factory=list)
    area: int = 1
    category: int = 1


@dataclass
class MeituanSite:
    shops: list[SiteShop]
    get_photo: Callable[[str], bytes | None] = lambda name: None
    max_page_size: int = 100

    def __call__(self, request: SiteRequest) -> SiteResponse:
        if request.path == REVIEWS_PATH:
            return self._serve_reviews(request)
        if match := _LISTING_PATH.fullmatch(request.path):
            return self._serve_listing(*(int(group or 0) for group in match.groups()))
        if request.path.startswith("/shaitu/") and (
            jpeg := self.get_photo(request.path.split("/")[-1])
        ):
            return SiteResponse(jpeg, headers={"Content-Type": "image/jpeg"})
        return SiteResponse(b"Not found. The listing is at /meishi/pn1/", 404)

    def _serve_listing(self, category: int, area: int, page: int) -> SiteResponse:
        shops = [
            {"poiId": shop.id, "title": shop.name, "allCommentNum": len(shop.reviews)}
            for shop in self.shops
            if category in (0, shop.category) and area in (0, shop.area)
        ]
        page_shops = (
            shops[(page - 1) * _SHOPS_PER_PAGE :][:_SHOPS_PER_PAGE] if page <= _LAST_PAGE else []
        )
        category_ids = sorted({shop.category for shop in self.shops})
        area_ids = sorted({shop.area for shop in self.shops})
        state = {
            "poiLists": {"totalCounts": len(shops), "poiInfos": page_shops},
            "filters": {
                "cates": [{"id": category_id} for category_id in category_ids],
                "areas": [{"id": area_id} for area_id in area_ids],
            },
        }
        script = orjson.dumps(state).replace(b"<", rb"\u003c")
        return SiteResponse(
            b"<!doctype html><p>A synthetic site.<script>window._appState = %b;</script>" % script,
            headers={"Content-Type": "text/html; charset=utf-8"},
        )

    def _serve_reviews(self, request: SiteRequest) -> SiteResponse:
        query = {"id": "", "offset": "0", "pageSize": "10", **request.query}
        if not all(query[name].isdecimal() for name in ("id", "offset", "pageSize")):
            return SiteResponse(b"id, offset and pageSize must be integers", 400)
        shop_id, offset, page_size = int(query["id"]), int(query["offset"]), int(query["pageSize"])
        reviews = next((shop.reviews for shop in self.shops if shop.id == shop_id), [])
        tag_counts = Counter(tag for review in reviews for tag in review.tags)
        if tag := query.get("tag"):
            reviews = [review for review in reviews if tag in review.tags]
        rows = reviews[offset : offset + min(page_size, self.max_page_size)]
        data = {
            "tags": [{"count": count, "tag": tag} for tag, count in tag_counts.most_common(10)]
            or None,
            "comments": [_serialize_review(review, request.origin) for review in rows] or None,
            "total": len(reviews),
        }
        body = orjson.dumps({"status": 0, "data": data})
        return SiteResponse(body, headers={"Content-Type": "application/json; charset=utf-8"})


def _serialize_review(review: SiteReview, origin: str) -> dict[str, object]:
    return {
        "userName": "合成用户",
        "userUrl": "",
        "avgPrice": 60,
        "comment": review.text,
        "merchantComment": "",
        "picUrls": [
            {"id": index, "url": f"{origin}/shaitu/{name}"}
            for index, name in enumerate(review.photos)
        ],
        "commentTime": str(review.time),
        "replyCnt": 0,
        "zanCnt": 0,
        "readCnt": 0,
        "hilignt": "",
        "userLevel": 0,
        "userId": "0",
        "uType": 2,
        "star": review.star,
        "quality": False,
        "alreadyZzz": False,
        "reviewId": str(review.id),
        "menu": None,
        "did": 0,
        "dealEndtime": None,
        "anonymous": True,
    }
