"""Column roles, and the header names and cell values that suggest them."""

import re

from finml_core.data.io.cells import MISSING_SPELLINGS, WORD_MARKERS, normalize_header

BASKET_ROLES = {
    "basket": "Basket ID",
    "date": "Visit date",
    "item": "Item",
    "list": "List of items",
    "indicator": "Item indicator",
    "category": "Categorical variable",
    "quantity": "Quantity",
    "status": "Order status",
    "ignore": "Ignore",
}
ITEM_ROLES = frozenset({"item", "list", "indicator", "category"})

TRUE_VALUES = "true t yes y x ja wahr oui vrai si sí sim verdadero да 是 ✓ ✔".split()  # noqa: SIM905
FALSE_VALUES = "false f no n nein nee falsch non faux não falso нет 否".split()  # noqa: SIM905
MISSING_VALUES = sorted({text.lower() for text in MISSING_SPELLINGS} - {"", "na"})
# Missing-value markers that are also words or codes. Their column decides.
AMBIGUOUS_MISSING_VALUES = ["na", *sorted(WORD_MARKERS)]
CANCELLED_PATTERN = (
    r"(?i)^(cancell?ed|refund(ed)?|return(ed)?|void(ed)?|storniert|annul[ée]e?|cancelad[oa])$"
)
TOTAL_PATTERN = (
    r"(?i)(grand |sub-? ?)?(totals?|totale|sum|summe|gesamt|totaal|итого|合计|总计)\s*:?"
)

_ID = r"(id|no|nr|num|number|numero|nummer|code|key|ref|号|编号)?"
_BASKET = (
    "baskets?|trans|transactions?|txn|trx|tx|order|invoice|receipt|bill|cart|session|ticket|visit"
    "|bon|beleg|rechnungs?|bestell(ung)?|warenkorb|transaktions?|commande|facture|panier|pedido"
    "|factura|transaccion|transacao|ordine|scontrino|transaksi|чек|заказ|订单|交易"
)
_CUSTOMER = (
    "customer|cust|member|user|household|client|cliente|kunden?|shopper|клиент|客户|会员|用户"
)
_ITEM = (
    "items?|products?|articles?|artikel|produkte?|produits?|productos?|produtos?|articulos?"
    "|prodott[oi]|articol[oi]|produk|barang|goods|товары?|商品|产品"
)
# In order of precedence: a name takes the first kind that matches it.
_NAME_PATTERNS = {
    "basket": rf"{_ID}({_BASKET}){_ID}|tid",
    "customer": rf"{_ID}({_CUSTOMER})({_ID}|name)",
    "identifier": r"id|no|nr|number|index|row|unnamed0",
    "size": rf"(n|num|numberof|noof|total)({_ITEM})|({_ITEM})count|(basket)?(size|length)",
    "item": rf"(lineitem|{_ITEM})(name|names|title|list|set|sets|purchased|bought|名称)?",
    "description": rf"({_ITEM})?(desc|description|descripcion|descricao|bezeichnung|designation)",
    "quantity": rf"({_ITEM}|order|lineitem)?(qty|quantity|quantities|units|count|menge|anzahl"
    r"|quantite|cantidad|quantidade|quantita|aantal|jumlah|количество|数量)(ordered|sold|purchased)?",
    "code": rf"{_ID}({_ITEM}|stock|sku|upc|ean|barcode|asin){_ID}",
    "group": rf"({_ITEM})?(sub)?(category|name)",
    "amount": r"(unit|line|net|total)?(price|amount|total|sum|value|sales|revenue|cost|spend)",
    "store": rf"(store|shop|branch|till|register|terminal|filiale){_ID}",
    "date": rf"({_BASKET}|purchase)?(date|datum|fecha|day|time|datetime|timestamp|日期)",
    "attribute": r"age|gender|sex|year|month|class|label|target|outcome|churn|default",
}
_NAME_REGEX = re.compile("|".join(f"(?P<{kind}>{text})" for kind, text in _NAME_PATTERNS.items()))


def classify_name(name: str) -> str:
    """Return the key of ``_NAME_PATTERNS`` that a header name matches, or ""."""
    match = _NAME_REGEX.fullmatch(normalize_header(name[:60]))
    return (match.lastgroup or "") if match else ""


def find_numbered_groups(names: list[str]) -> dict[str, list[int]]:
    """Map each stem of names such as "Item 1, Item 2" to its column indices, in any language."""
    groups: dict[str, list[tuple[int, int]]] = {}
    for index, name in enumerate(names):
        if match := re.fullmatch(r"(\D*)([0-9]{1,5})(\D*)", name[:60]):
            stem = normalize_header(match[1] + match[3])
            groups.setdefault(stem, []).append((index, int(match[2])))
    return {
        stem: [index for index, _ in members]
        for stem, members in groups.items()
        if len(members) > 1
        and members[0][1] <= 2
        and all(number == members[0][1] + i for i, (_, number) in enumerate(members))
    }
