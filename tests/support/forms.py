"""A page's forms, filled in by their labels and sent as a browser would send them."""

from html.parser import HTMLParser

HOSTILE = "\"'><img src=x onerror=alert(1) hx-get=/x> [a](javascript:alert(1)) </textarea>{{ 7*7 }}"


class Screen(HTMLParser):
    """`values` are those of the form `builder`, and `text` is what is not hidden."""

    def __init__(self, client, response):
        super().__init__()
        self.client, self.response, self.status = client, response, response.status_code
        self.values, self.labels, self.buttons, self.links, self.disabled = {}, [], {}, {}, set()
        self.invalid, self.text, self.action = [], "", None
        self._names, self._open, self._inside = {}, [], False
        self.feed(response.text)
        self.text = " ".join(self.text.split())

    @classmethod
    def at(cls, client, address, **query):
        headers = {"Accept": "text/html"}
        return cls(client, client.get(address, params=query or None, headers=headers))

    def fill(self, **by_label):
        """Of several controls with one label, the last that is not in a hidden step."""
        for label, text in by_label.items():
            ids = [id for words, id in self.labels if words == label.replace("_", " ")]
            self.values[self._names[ids[-1]]] = text
        return self

    def press(self, words="Refresh", **values):
        data = self.values | values | {"do": self.buttons[words]}
        return post(self.client, self.action, **data)

    def handle_starttag(self, tag, attributes):
        given = dict(attributes)
        assert tag != "img" or given["src"].startswith("/static/"), "a user's text became markup"
        name = given.get("name")
        if tag == "form":
            self._inside = given.get("id") == "builder"
            self.action = given["action"] if self._inside else self.action
        if name and tag != "button" and self._inside:
            self._names[given.get("id")] = name
            self.invalid += [name] * ("aria-invalid" in given)
            if tag == "input" and (given.get("type") != "checkbox" or "checked" in given):
                self.values[name] = given["value"]
        if tag == "option" and self._inside and (select := self._open_one("select")):
            self.disabled |= {given["value"]} if "disabled" in given else set()
            if "selected" in given or select["name"] not in self.values:
                self.values[select["name"]] = given["value"]
        if tag not in ("input", "meta", "link", "img", "br"):
            self._open.append({"tag": tag, "words": "", **given})

    def handle_data(self, data):
        hidden = any("hidden" in one or one["tag"] == "select" for one in self._open)
        self.text += "" if hidden else f"{data}"
        for one in self._open[-3:]:
            one["words"] += data

    def handle_endtag(self, tag):
        while self._open_one(tag):
            one = self._open.pop()
            words, shown = one["words"].strip(), not any("hidden" in up for up in self._open)
            if one["tag"] == "textarea" and self._inside:
                self.values[one["name"]] = one["words"].removeprefix("\n")
            elif one["tag"] == "label" and shown:
                self.labels.append((words, one.get("for")))
            elif one["tag"] == "button" and "disabled" in one:
                self.disabled.add(one["value"])
            elif one["tag"] == "button" and shown and not _only_shows(one):
                self.buttons[one.get("aria-label") or words.lstrip("123")] = one.get("value")
            elif one["tag"] == "a":
                self.links[words] = one["href"]
            if one["tag"] == tag:
                self.text += " "
                return

    def _open_one(self, tag):
        return next((one for one in reversed(self._open) if one["tag"] == tag), None)


def _only_shows(button):
    """The sidebar's button, or a tooltip's."""
    return "popovertarget" in button or button.get("aria-label") == "Help"


def post(client, address, /, files=None, **data):
    options = {"headers": {"Accept": "text/html"}, "follow_redirects": True, "files": files}
    return Screen(client, client.post(address, data=data, **options))
