"""Builds self-contained HTML pages, with no scripts or linked files."""

from collections.abc import Iterable, Mapping, Sequence
from html import escape

_STYLE = (
    "body{font:15px/1.5 system-ui,sans-serif;max-width:60em;margin:2em auto;padding:0 1em;"
    "color:#1c2128}h2{margin-top:1.6em;border-bottom:1px solid #d0d7de}"
    "table{border-collapse:collapse;margin:.6em 0}svg{width:100%;height:auto}"
    "td,th{padding:.2em 1.5em .2em 0;text-align:left;vertical-align:top;overflow-wrap:break-word}"
    "p.good,p.warning{padding:.7em 1em;border-left:4px solid #b45309;background:#fff7e6}"
    "p.good{border-color:#1a7f37;background:#eaf7ee}"
)


def page(title: str, parts: Iterable[str]) -> str:
    head = f'<!doctype html><html lang="en"><meta charset="utf-8"><style>{_STYLE}</style>'
    return "\n".join([head, tag("title", title), tag("h1", title), *parts, "</html>\n"])


def tag(name: str, text: object, kind: str = "") -> str:
    return f"<{name}{f' class={kind}' * bool(kind)}>{escape(str(text))}</{name}>"


def table(heading: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = ["".join(tag("th", cell) for cell in heading)]
    lines += ("".join(tag("td", cell) for cell in row) for row in rows)
    return f"<table>{''.join(f'<tr>{line}</tr>' for line in lines)}</table>"


def key_value_table(named: Mapping[str, object]) -> str:
    rows = (f"<tr>{tag('th', name)}{tag('td', value)}</tr>" for name, value in named.items())
    return f"<table>{''.join(rows)}</table>"


def bullet_list(items: Iterable[str]) -> str:
    return f"<ul>{''.join(tag('li', item) for item in items)}</ul>"
