"""The console over plain HTTP, as a browser without scripts would use it."""

import re
from html.parser import HTMLParser

import aiohttp


class _Forms(HTMLParser):
    """What each form would send if nothing were touched, by its action."""

    def __init__(self, html):
        super().__init__()
        self.forms, self._fields, self._select, self._textarea = {}, {}, None, None
        self.feed(html)

    def handle_starttag(self, tag, pairs):
        given = dict(pairs)
        if tag == "form":
            self._fields = self.forms[given.get("action")] = {}
        elif tag == "input" and given.get("type") == "checkbox":
            self._fields |= {given["name"]: "on"} if "checked" in given else {}
        elif tag == "input" and given.get("type") != "file":
            self._fields[given["name"]] = given["value"]
        elif tag == "textarea":
            self._textarea = given["name"]
        elif tag == "select":
            self._select = given["name"]
        elif tag == "option" and self._select and ("selected" in given or self._select not in self._fields):
            self._fields[self._select] = given["value"]

    def handle_data(self, text):
        if self._textarea:
            self._fields[self._textarea] = text.removeprefix("\n").replace("\n", "\r\n")

    def handle_endtag(self, tag):
        if tag in ("select", "textarea"):
            self._select = self._textarea = None


def words(html):
    """The text of a page, with runs of white space as one."""
    return " ".join(re.sub(r"<[^>]*>", " ", html).replace("&#39;", "'").split())


class Visitor:
    def __init__(self, api, cookie=None, csrf=""):
        self._api, self.cookie, self.csrf = api.with_key(None), cookie, csrf

    @classmethod
    async def signed_in(cls, api):
        answer = await cls(api).post("/sign-in", key=api.key)
        visitor = cls(api, answer.headers["Set-Cookie"].partition(";")[0])
        visitor.csrf = (await visitor.forms("/prompts"))["/sign-out"]["csrf"]
        return visitor

    async def call(self, method, path, headers=None, **options):
        headers = {**({"Cookie": self.cookie} if self.cookie else {}), **(headers or {})}
        return await self._api.call(method, path, headers=headers, allow_redirects=False, **options)

    async def get(self, path):
        answer = await self.call("GET", path)
        assert answer.status == 200, (path, answer.status, words(answer.text))
        return answer.text

    async def read(self, path):
        return words(await self.get(path))

    async def forms(self, path):
        return _Forms(await self.get(path)).forms

    async def post(self, path, /, *, headers=None, file=None, **fields):
        """`file` is its name and text."""
        form = aiohttp.FormData({"csrf": self.csrf, **fields}, quote_fields=False)
        if file:
            form.add_field("file", file[1].encode(), filename=file[0])
        return await self.call("POST", path, headers, data=form)

    async def submit(self, page, action=None, /, **changes):
        """Sends one of the page's forms with some fields changed, and returns where it leads. None clears a tick."""
        fields = (await self.forms(page))[action or page.partition("?")[0]] | changes
        sent = {name: value for name, value in fields.items() if value is not None}
        answer = await self.post(action or page.partition("?")[0], **sent)
        assert answer.status == 303, words(answer.text)
        return answer.headers["Location"]
