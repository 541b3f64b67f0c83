"""`IN` for a list of texts that is passed as one parameter.

With a parameter for each item, the statement's text changes with the list's length, and so is parsed and planned anew.
"""

from typing import Any

import msgspec
from sqlalchemy import ColumnElement, Dialect, Text, TypeDecorator, bindparam
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement


class _JsonList(TypeDecorator[list[str]]):
    impl = Text
    cache_ok = True

    def process_bind_param(self, value: list[str] | None, dialect: Dialect) -> str:
        return msgspec.json.encode(value).decode()


class _Among(FunctionElement[bool]):
    inherit_cache = True


@compiles(_Among)
def _for_sqlite(element: _Among, compiler: SQLCompiler, **options: Any) -> str:
    column, items = (compiler.process(each, **options) for each in element.clauses)
    return f"{column} IN (SELECT value FROM json_each({items}))"


@compiles(_Among, "postgresql")
def _for_postgresql(element: _Among, compiler: SQLCompiler, **options: Any) -> str:
    column, items = (compiler.process(each, **options) for each in element.clauses)
    return f"{column} = ANY(ARRAY(SELECT json_array_elements_text(CAST({items} AS json))))"


def is_among(column: ColumnElement[Any], parameter: str) -> ColumnElement[bool]:
    """Return the condition that a column's text is in the list that a parameter gives."""
    return _Among(column, bindparam(parameter, type_=_JsonList()))
