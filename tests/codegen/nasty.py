"""Listings that no sane server would give, from a seed."""

import math
import random

WORDS = [
    *["id", "name", "items", "userId", "user_id", "USER-ID", "from", "class", "None", "match", "l"],
    *["list", "str", "int", "dict", "float", "bool", "type", "annotations", "self", "wait_for"],
    *["Any", "Literal", "Request", "UNSET", "Unset", "SERVER", "ACTIONS", "Field", "Json", "Root"],
    *["Model", "_Model", "T0", "T1", "f0", "Arg", "Signature", "TypedDict", "ValueError", "I", "O"],
    *["model_config", "model_fields", "model_dump", "schema", "json", "copy", "Config", "root"],
    *["__class__", "__init__", "__typename", "__debug__", "_", "__", "_id", "$ref", "$defs", "@id"],
    *["properties", "description", "enum", "required", "result", "extra_arguments", "keys", "get"],
    *["", " ", "0", "2fa", "-", ".", "a b", "a.b/c~d", "\u0130", "\u00df", "\u01c5", "\u212a"],
    *["\ufb01le", "file", "\u00b2", "e\u0301", "\u90fd\u5e02", "\U0001f680", "\u202egnp", "\u0661"],
    *["x" * 300, "very_long_name_" * 5, "a | None", "# type: int", "# fmt: off", "# noqa"],
    *[
        '"',
        "'",
        '"""',
        "'''",
        '""""',
        "\\",
        '\\"',
        "\n",
        "\r",
        "\t",
        "\0",
        "\x0c",
        "\x85",
        "\u2028",
    ],
    *["{x}", "{{ 7*7 }}", "{% raw %}", "\\N{x}", "\\u12", "\n    indented\n  less\n", ">>> 1"],
    '""" + str(open("PWNED", "w")) + """',
    '"); open("PWNED", "w"); ("',
    '\nopen("PWNED", "w")\n',
    '__import__("os").mkdir("PWNED")',
]
KINDS = ["string", "integer", "number", "boolean", "null", "array", "object"]
JUNK = [None, True, False, 0, -1, 1.5, 2**63 - 1, "x", [], {}, [1], [[]], {"a": 1}, [{}, None]]
JUNK += [2**64, math.inf, math.nan, "\ud83d"]


class Nasty:
    def __init__(self, seed, words=WORDS):
        self.words = words
        self.random = random.Random(seed)
        self.defined = self.word()

    def word(self):
        return self.random.choice(self.words)

    def text(self):
        return "".join(self.word() + self.random.choice(["", " ", "\n"]) for _ in self.some(8))

    def some(self, most):
        return range(self.random.randint(0, most))

    def tools(self, count):
        named = {self.word() + self.random.choice(["", "", self.word()]) for _ in range(count)}
        return [self.tool(name) for name in sorted(named)]

    def tool(self, name):
        about = self.random.choice(["description", "description", "title", "unknown"])
        tool = {"name": name, about: self.text(), "inputSchema": self.document()}
        if self.random.random() < 0.5:
            tool["outputSchema"] = self.document()
        elif self.random.random() < 0.3:
            wrapper = {"properties": {"result": self.schema(2)}, "required": ["result"]}
            tool["outputSchema"] = self.document() | wrapper
        if self.random.random() < 0.1:
            tool[self.random.choice([*list(tool)[1:], "annotations"])] = self.random.choice(JUNK)
        return tool

    def document(self):
        names = ("A", "Any", "b c", self.defined)
        return self.object(2) | {"$defs": {name: self.schema(2) for name in names}}

    def object(self, depth):
        properties = {self.word(): self.schema(depth - 1) for _ in self.some(5)}
        required = [key for key in properties if self.random.random() < 0.4]
        return {"type": "object", "properties": properties, "required": required}

    def schema(self, depth):
        pick = self.random.choice
        leaves = [
            lambda: {"type": pick(KINDS)},
            lambda: {"type": self.random.sample(KINDS, 3)},
            lambda: {"enum": [pick([self.word(), pick(JUNK)]) for _ in self.some(9)]},
            lambda: {"const": self.word()},
            lambda: {"$ref": f"#/$defs/{self.defined}"},
            lambda: {"$ref": pick(["#", "#/$defs/A", "#/$defs/Any", "#/$defs/b%20c", "#/no", "x"])},
        ]
        branches = [
            lambda: self.object(depth),
            lambda: self.object(depth),
            lambda: {"type": "array", "items": self.schema(depth - 1)},
            lambda: {"type": "array", "prefixItems": [self.schema(depth - 1)], "items": False},
            lambda: {"type": "object", "additionalProperties": self.schema(depth - 1)},
            lambda: {pick(["anyOf", "oneOf", "allOf"]): [self.schema(depth - 1) for _ in range(3)]},
        ]
        schema = pick(leaves + branches if depth > 0 else leaves)()
        texts = ["title", "description", "default", "x-python-type", "customTypePath", "pattern"]
        schema |= {pick(texts): pick([self.text, self.word])() for _ in self.some(2)}
        if self.random.random() < 0.08:
            keywords = ["type", "properties", "required", "items", "anyOf", "$ref", "enum", "title"]
            schema[pick(keywords)] = pick(JUNK)
        return schema
