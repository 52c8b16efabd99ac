import pytest
from hypothesis import given
from hypothesis import strategies as st

from mtcom.privacy import mask_contacts

CONTACTS = [
    "13800000000",
    "138 0000 0000",
    "138-0000-0000",
    "138.0000.0000",
    "+86 13800000000",
    "１３８００００００００",
    "1 3 8 0 0 0 0 0 0 0 0",
    "027-88880000",
    "（010）6666 0000",
    "07548888000",
    "400-800-0000",
    "4008000000",
    "(212) 555-0100",
    "+1 415 555 0100",
    "+44 20 7946 0000",
    "138 000 00000",
    "188 8888 8888",
    "110101199001010007",
    "11010519491231002X",
    "4111 1111 1111 1111",
    "li.lei+1@mail.example.com",
    "12345＠example.com",
]


@pytest.mark.parametrize("contact", CONTACTS)
def test_contact_is_masked_with_equal_length(contact):
    mask = "*" * len(contact)
    assert mask_contacts(f"请找{contact}或{contact}。") == f"请找{mask}或{mask}。"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("身份证110101199001010000", "身份证******************"),
        ("银行卡6200000000000000005", "银行卡*******************"),
        ("电话13800000000元旦也营业", "电话***********元旦也营业"),
        ("会员卡号13800000000", "会员卡号***********"),
        ("订座80000000", "订座********"),
        ("订餐027-80000000/80000001", "订餐************/********"),
        ("电话：88880000", "电话：********"),
        ("13800000000/13900000000", "***********/***********"),
        ("1.13800000000 2:13900000000", "1.*********** 2:***********"),
    ],
)
def test_phone_numbers_are_masked_in_context(text, expected):
    assert mask_contacts(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "人均138元，套餐 168 198 288，一共1380.00元",
        "2021-09-04 13:51，20210904，0904-0905，10:00-22:00",
        "订单号13800000000，券码：138 0000 0000",
        "流水2021090413800000000",
        "400-500元，88880000",
        "充值200-500-1000",
        "套餐有168 1288 1688三种",
        "预订2021-09-04的位置，预订1000-2000元的",
        "4111 1111 1111 1112",
        "@user 好吃@「毛肚」",
    ],
)
def test_prices_dates_and_order_numbers_are_not_masked(text):
    assert mask_contacts(text) == text


@given(st.lists(st.sampled_from([*CONTACTS, "好", " ", "1", "😀", "@", "İ"])).map("".join))
def test_masking_preserves_offsets_and_is_idempotent(text):
    assert mask_contacts(mask_contacts(text)) == mask_contacts(text)
    assert all(new in (old, "*") for old, new in zip(text, mask_contacts(text), strict=True))
