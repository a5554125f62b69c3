"""Following every link of the site, and reading what a page is made of."""

import re
from collections import Counter, deque
from functools import cache
from html.parser import HTMLParser
from urllib.parse import parse_qsl, unquote, urljoin, urlsplit

from serving import application

VIEWS = {"kind", "new", "add", "tab", "edit", "what"}
"""Each value of these parameters is a page of its own."""


class Parsed(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.elements, self.text = [], ""
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def values(self, *names):
        return [given[name] for _, given in self.elements for name in names if name in given]


@cache
def routes(location, method):
    """The pages' own, as in `/p/{project}/runs/{run}`. The fixed come before the open."""
    with application(location) as app:
        found = [one.path for one in app.routes if method in one.methods]
    pages = [one for one in found if not one.startswith(("/api", "/static"))]
    return sorted((re.sub(r":\w+}", "}", one) for one in pages), key=lambda one: one.count("{"))


def crawl(client, location, *starts, most=1):
    """Yields (route, address, reply, page), for `most` addresses of a route and set of filters."""
    patterns = {one: re.sub(r"\{\w+}", "[^/]+", one) for one in routes(location, "GET")}
    waiting, seen, shapes = deque(starts), set(starts), Counter()
    while waiting:
        address = waiting.popleft()
        _, _, path, query, _ = urlsplit(address)
        fitting = (one for one, fit in patterns.items() if re.fullmatch(fit, path))
        route = next(fitting, re.sub("[0-9a-f]{12}", "{id}", path))
        filters = sorted({pair if pair[0] in VIEWS else pair[:1] for pair in parse_qsl(query)})
        if len(filters) > 2 and route in {shape[0] for shape in shapes}:
            continue
        shape = (route, path.rpartition("/")[2] if route.endswith("{what}") else "", *filters)
        shapes[shape] += 1
        if shapes[shape] > (1 if set(filters) - {("id",)} else most) and address not in starts:
            continue
        reply = client.get(address, headers={"Accept": "text/html"}, follow_redirects=True)
        is_page = reply.headers["content-type"].startswith("text/html")
        page = Parsed(reply.text) if is_page and "download" not in unquote(path) else None
        yield route, address, reply, page
        for link in page.values("href", "hx-get") if page else ():
            onward = urljoin(address, link).partition("#")[0]
            if re.match("/(?!static/|/)", onward) and onward not in seen:
                seen.add(onward)
                waiting.append(onward)
