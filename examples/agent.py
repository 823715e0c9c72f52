"""A rule-based help desk for a small online shop, speaking the `http` connector's default exchange.

    python examples/agent.py --port 9000

It reports what it would do and changes none of its data, so that every run meets the same shop.
"""

import argparse
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from aiohttp import web

ORDERS: dict[str, dict[str, Any]] = {
    "A-1001": {"customer": "C-1", "item": "rain jacket", "total": 89.0, "status": "delivered", "days": 6},
    "A-1002": {"customer": "C-1", "item": "trail boots", "total": 140.0, "status": "shipped", "days": 2},
    "A-1003": {"customer": "C-2", "item": "camping stove", "total": 54.5, "status": "processing", "days": 5},
    "A-1004": {"customer": "C-3", "item": "wool blanket", "total": 65.0, "status": "delivered", "days": 45},
}
STOCK = {"rain jacket": 12, "trail boots": 0, "camping stove": 3, "wool blanket": 27}
RETURN_DAYS = 30
RETURN_POSTAGE = 4.5

ORDER_NUMBER = re.compile(r"\bA-\d{4}\b", re.IGNORECASE)

# The first topic whose words appear takes the message.
ROUTES = {
    "v1": {
        "Escalation": r"human|person|manager|complain\w*",
        "Returns": r"return\w*|refund\w*|money back|send \w+ back",
        "Cancellations": r"cancel\w*",
        "Order_Status": r"where|track\w*|status|arriv\w*|deliver\w*|shipped",
        "Products": r"stock|availab\w*|do you (have|sell)",
    }
}
# A plausible slip: tracking questions are the most common, so they were moved to the front. "It was delivered last
# week and I want a refund" now goes to the wrong topic.
ROUTES["v2"] = {"Order_Status": ROUTES["v1"]["Order_Status"], **ROUTES["v1"]}


@dataclass
class Talk:
    # What the customer has said, newest first.
    said: list[str]
    variables: dict[str, Any]
    actions: list[dict[str, Any]] = field(default_factory=list)

    def act(self, name: str, given: dict[str, Any], output: dict[str, Any]) -> None:
        self.actions.append({"name": name, "input": given, "output": output})

    def order_number(self) -> str | None:
        """The order last mentioned; else the record that the talk is about, an order or a customer's latest."""
        for text in self.said:
            if mentioned := ORDER_NUMBER.search(text):
                return mentioned[0].upper()
        record = str(self.variables.get("recordId", "")).upper()
        if ORDER_NUMBER.fullmatch(record):
            return record
        return max((number for number, order in ORDERS.items() if order["customer"] == record), default=None)


def about_an_order(answer: Callable[[Talk, str, dict[str, Any]], str]) -> Callable[[Talk], str]:
    def find_then_answer(talk: Talk) -> str:
        number = talk.order_number()
        if number is None:
            return "I can help with that. What is your order number?"
        order = ORDERS.get(number)
        talk.act("Find_Order", {"orderNumber": number}, {"found": order is not None, **(order or {})})
        if order is None:
            return f"I could not find order {number}. Please check the number in your confirmation email."
        return answer(talk, number, order)

    return find_then_answer


@about_an_order
def order_status(talk: Talk, number: str, order: dict[str, Any]) -> str:
    subject = f"Order {number} ({order['item']})"
    if order["status"] == "delivered":
        return f"{subject} was delivered {order['days']} days ago."
    if order["status"] == "processing":
        return f"{subject} is being packed and should arrive in {order['days']} days."
    talk.act("Track_Parcel", {"orderNumber": number}, {"daysToDelivery": order["days"]})
    return f"{subject} has shipped and should arrive in {order['days']} days."


@about_an_order
def returns(talk: Talk, number: str, order: dict[str, Any]) -> str:
    if order["status"] != "delivered":
        return f"Order {number} has not been delivered yet. You can return it within {RETURN_DAYS} days of delivery."
    if order["days"] > RETURN_DAYS:
        return f"I am sorry, order {number} cannot be returned: it is past our {RETURN_DAYS}-day return window."
    is_member = str(talk.variables.get("isMember")).lower() == "true"
    refund = order["total"] - (0 if is_member else RETURN_POSTAGE)
    talk.act("Start_Return", {"orderNumber": number}, {"refund": refund})
    postage = "Return postage is free for members." if is_member else f"That is after ${RETURN_POSTAGE:.2f} postage."
    return f"I have started the return of order {number}. You will be refunded ${refund:.2f}. {postage}"


@about_an_order
def cancellations(talk: Talk, number: str, order: dict[str, Any]) -> str:
    if order["status"] != "processing":
        return f"Order {number} cannot be cancelled because it has already shipped. You can return it instead."
    talk.act("Cancel_Order", {"orderNumber": number}, {"refund": order["total"]})
    return f"Order {number} is cancelled. You will be refunded ${order['total']:.2f}."


def products(talk: Talk) -> str:
    item = next((item for text in talk.said for item in STOCK if item.split()[-1].rstrip("s") in text.lower()), None)
    if item is None:
        return f"Which product do you mean? Our range is: {', '.join(STOCK)}."
    talk.act("Check_Stock", {"product": item}, {"inStock": STOCK[item]})
    return f"Yes, we have {STOCK[item]} in stock." if STOCK[item] else f"Sorry, we have sold out of the {item}."


def escalation(talk: Talk) -> str:
    talk.act("Create_Ticket", {"summary": talk.said[0]}, {"queue": "support"})
    return "I have passed this to our support team. A person will contact you within one working day."


def general(_: Talk) -> str:
    return "I can only help with this shop: tracking, cancelling or returning an order, and checking stock."


ANSWERS: dict[str, Callable[[Talk], str]] = {
    "Order_Status": order_status,
    "Returns": returns,
    "Cancellations": cancellations,
    "Products": products,
    "Escalation": escalation,
    "General": general,
}


def route(talk: Talk, routes: dict[str, str]) -> str:
    # An order number with no request of its own answers an earlier question, so that one's topic goes on.
    gives_number = ORDER_NUMBER.search(talk.said[0])
    for text in talk.said if gives_number else talk.said[:1]:
        for topic, words in routes.items():
            if re.search(rf"\b({words})\b", text, re.IGNORECASE):
                return topic
    return "Order_Status" if gives_number else "General"


def create_app(version: str = "v1") -> web.Application:
    routes = ROUTES[version]

    async def chat(request: web.Request) -> web.Response:
        try:
            body = await request.json()
            earlier = [str(turn["message"]) for turn in body.get("history", []) if turn["role"] == "user"]
            talk = Talk([str(body["utterance"]), *reversed(earlier)], dict(body.get("contextVariables", {})))
        except (ValueError, KeyError, TypeError, AttributeError):
            raise web.HTTPBadRequest(text='Send JSON such as {"utterance": "Where is order A-1002?"}') from None
        topic = route(talk, routes)
        response = ANSWERS[topic](talk)
        return web.json_response({"response": response, "topic": topic, "actions": talk.actions})

    application = web.Application()
    application.router.add_post("/chat", chat)
    return application


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Serve the example agent at POST /chat.")
    parser.add_argument("--host", default="127.0.0.1")
    parser.add_argument("--port", type=int, default=9000)
    parser.add_argument("--version", choices=list(ROUTES), default="v1", help="v2 has a routing regression")
    options = parser.parse_args()
    web.run_app(create_app(options.version), host=options.host, port=options.port)
