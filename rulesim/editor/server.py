"""The language server. It speaks the Language Server Protocol, and asks `analysis.py` for answers.

The editor counts lines and columns in the text as it is *typed*. rulesim counts offsets in the text
as it is *read*, with Unicode normalised. This module converts between the two.
"""

import asyncio
import re
import unicodedata
from bisect import bisect_right
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from weakref import WeakKeyDictionary

from lsprotocol import types as lsp
from pygls import uris
from pygls.lsp.server import LanguageServer
from pygls.workspace.position_codec import ServerTextPosition

from rulesim.diagnostics import Diagnostic, InputError, Source, Span
from rulesim.editor.analysis import Analysis, diagnose
from rulesim.editor.colours import LEGEND, semantic_tokens
from rulesim.editor.completion import complete
from rulesim.editor.lifecycle import Lifecycle
from rulesim.files import absolute
from rulesim.language.check.context import Mention
from rulesim.version import __version__

# A pause in typing, after which it is worth checking again.
_PAUSE_S = 0.1
_KINDS = {
    "keyword": lsp.CompletionItemKind.Keyword,
    "file": lsp.CompletionItemKind.File,
    "function": lsp.CompletionItemKind.Function,
    "type": lsp.CompletionItemKind.Class,
    "field": lsp.CompletionItemKind.Field,
    "value": lsp.CompletionItemKind.Variable,
}
_PositionParams = lsp.HoverParams | lsp.DefinitionParams | lsp.CompletionParams


def _path(uri: str) -> Path:
    """Return the path for a URI. A buffer that was never saved is put in the working folder."""
    on_disk = uris.to_fs_path(uri) if uri.startswith("file:") else None
    return absolute(on_disk or re.sub(r"\W", "-", uri) + ".rules")


def _as_read(text: str) -> str:
    """Return text as rulesim reads it, in which a letter and its accent are one character."""
    return unicodedata.normalize("NFC", text.removeprefix("\ufeff"))


def _typed_column(line: str, at: Span) -> int:
    """Return the column, from 0, at which a span starts in a line as it was typed."""
    if line.isascii():
        return at.column - 1
    lengths = range(len(line) + 1)
    return bisect_right(lengths, at.column - 1, key=lambda n: len(_as_read(line[:n]))) - 1


def _outside_workbooks(found: Diagnostic) -> Diagnostic:
    """Move a diagnostic from a workbook, which no editor shows, to the line that names the file."""

    def with_place(span: Span, text: str) -> str:
        return f"{span.source.name}:{span.address}: {text}"

    found = replace(
        found,
        related=[each for each in found.related if not each[0].address],
        notes=[*found.notes, *(with_place(*each) for each in found.related if each[0].address)],
    )
    if not (found.span and found.span.address):
        return found
    message, named_at = with_place(found.span, found.message), found.span.source.named_at
    return replace(found, message=message, span=named_at, fix=None)


class Server(LanguageServer):
    """The server's state: the open files, and the diagnostics that were last published."""

    protocol: Lifecycle

    def __init__(self) -> None:
        super().__init__(
            "rulesim", __version__, lsp.TextDocumentSyncKind.Full, protocol_cls=Lifecycle
        )
        self._found: dict[str, list[Diagnostic]] = {}
        self._lines: WeakKeyDictionary[Source, list[str]] = WeakKeyDictionary()
        self._due: asyncio.TimerHandle | None = None

    def texts(self) -> dict[Path, str]:
        """Return the text of each open file, as rulesim reads it."""
        return {path: _as_read(text) for path, text in self.typed().items()}

    def typed(self) -> dict[Path, str]:
        """Return the text of each open file, as it was typed."""
        documents = self.workspace.text_documents.values()
        return {_path(each.uri): re.sub("\r\n?", "\n", each.source) for each in documents}

    def uri(self, path: Path) -> str:
        """Return a file's URI, spelt as the editor spells it if the file is open."""
        documents = self.workspace.text_documents.values()
        return next((each.uri for each in documents if _path(each.uri) == path), path.as_uri())

    def offset(self, params: _PositionParams) -> tuple[Path, int]:
        """Return the file and the offset that a request asks about."""
        path = _path(params.text_document.uri)
        lines = [f"{line}\n" for line in self.typed().get(path, "").split("\n")]
        place = self.workspace.position_codec.position_from_client_units(lines, params.position)
        before = "".join(lines[: place.line]) + "".join(lines[place.line :][:1])[: place.character]
        return path, len(_as_read(before))

    def _typed_lines(self, source: Source) -> list[str]:
        """Return a file's lines as the editor has them, or would if it opened the file."""
        text = self.typed().get(source.path)
        if text is None:
            with suppress(OSError, ValueError):
                text = source.path.read_text(encoding="utf-8-sig")
        is_current = text is not None and _as_read(text) == source.text
        return text.split("\n") if text and is_current else source.lines

    def range(self, span: Span) -> lsp.Range:
        if span.source not in self._lines:
            self._lines[span.source] = self._typed_lines(span.source)
        lines = self._lines[span.source]
        start, end = (
            self.workspace.position_codec.position_to_client_units(
                lines, ServerTextPosition(at.line - 1, _typed_column(lines[at.line - 1], at))
            )
            for at in (span, Span(span.source, span.end, span.end))
        )
        return lsp.Range(start, end)

    def location(self, span: Span) -> lsp.Location:
        return lsp.Location(self.uri(span.source.path), self.range(span))

    def check_soon(self) -> None:
        """Check the open files again, once typing pauses."""
        if self._due:
            self._due.cancel()
        self._due = asyncio.get_running_loop().call_later(_PAUSE_S, self._publish)

    def _publish(self) -> None:
        """Send the diagnostics of each file that has or had any: an edit to one may fix another."""
        if self._due:
            self._due.cancel()
        if self.protocol.is_shut_down:
            return
        texts, self._due = self.texts(), None
        found: dict[str, dict[str, Diagnostic]] = {self.uri(path): {} for path in texts}
        for path in texts:
            for each in map(_outside_workbooks, diagnose(path, texts)):
                where = self.uri(each.span.source.path if each.span else path)
                found.setdefault(where, {})[f"{each.span and each.span.start} {each.message}"] = (
                    each
                )
        for uri in {*found, *self._found}:
            converted = list(map(self.converted, found.get(uri, {}).values()))
            self.text_document_publish_diagnostics(lsp.PublishDiagnosticsParams(uri, converted))
        self._found = {uri: list(each.values()) for uri, each in found.items()}

    def converted(self, found: Diagnostic) -> lsp.Diagnostic:
        """Return a diagnostic in the protocol's form."""
        start = lsp.Position(0, 0)
        advice = (
            f"{found.help}: {found.fix}"
            if found.fix and found.fix not in found.help
            else found.help
        )
        return lsp.Diagnostic(
            self.range(found.span) if found.span else lsp.Range(start, start),
            "\n".join(filter(None, [found.message, found.label, *found.notes, advice])),
            lsp.DiagnosticSeverity.Error if found.is_error else lsp.DiagnosticSeverity.Warning,
            found.code.value,
            source="rulesim",
            related_information=[
                lsp.DiagnosticRelatedInformation(self.location(span), label)
                for span, label in found.related
            ],
        )

    def mention(self, params: _PositionParams) -> tuple[Analysis, Mention] | None:
        """Return the name that a request asks about, with the analysis of its model."""
        path, offset = self.offset(params)
        if path.suffix.lower() == ".toml":
            return None
        analysis = Analysis(path, self.texts())
        try:
            mention = analysis.mention_at(offset)
        except InputError:
            return None
        return (analysis, mention) if mention else None

    def fixes(self, uri: str, within: lsp.Range) -> list[lsp.CodeAction]:
        """Return a quick fix for each diagnostic in these lines that has one."""
        if self._due:
            # The text has changed, so the places that were found no longer hold.
            self._publish()
        return [
            lsp.CodeAction(
                f"Write `{each.fix.strip()}`",
                lsp.CodeActionKind.QuickFix,
                [self.converted(each)],
                edit=lsp.WorkspaceEdit({uri: [lsp.TextEdit(self.range(each.span), each.fix)]}),
            )
            for each in self._found.get(uri, [])
            if each.span and each.fix and within.start.line <= each.span.line - 1 <= within.end.line
        ]


server = Server()


for _change in (
    *(lsp.TEXT_DOCUMENT_DID_OPEN, lsp.TEXT_DOCUMENT_DID_CHANGE, lsp.TEXT_DOCUMENT_DID_SAVE),
    *(lsp.TEXT_DOCUMENT_DID_CLOSE, lsp.WORKSPACE_DID_CHANGE_WATCHED_FILES),
):
    server.feature(_change)(lambda _: server.check_soon())


@server.feature(lsp.TEXT_DOCUMENT_HOVER)
def _hover(params: lsp.HoverParams) -> lsp.Hover | None:
    if not (found := server.mention(params)) or not (description := found[0].describe(found[1])):
        return None
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", description.code)), default=0))
    # A doc is text, and only its code spans are Markdown.
    doc = re.sub(
        r"(`[^`]*`)|([\\*_\[\]<>#&~`])", lambda part: part[1] or f"\\{part[2]}", description.doc
    )
    content = f"{fence}rules\n{description.code}\n{fence}\n{doc}".rstrip()
    return lsp.Hover(
        lsp.MarkupContent(lsp.MarkupKind.Markdown, content), server.range(found[1].span)
    )


@server.feature(lsp.TEXT_DOCUMENT_DEFINITION)
def _definition(params: lsp.DefinitionParams) -> lsp.Location | None:
    found = server.mention(params)
    return server.location(found[1].declared) if found and found[1].declared else None


@server.feature(lsp.TEXT_DOCUMENT_COMPLETION, lsp.CompletionOptions(trigger_characters=[".", '"']))
def _completion(params: lsp.CompletionParams) -> list[lsp.CompletionItem]:
    (path, offset), texts = server.offset(params), server.texts()
    offered = (
        complete(path, texts, offset) if path in texts and path.suffix.lower() != ".toml" else []
    )
    return [
        lsp.CompletionItem(
            each.name,
            kind=_KINDS[each.sort],
            detail=each.detail or None,
            documentation=each.doc or None,
            sort_text=f"{rank:05}",
        )
        for rank, each in enumerate(offered)
    ]


@server.feature(lsp.TEXT_DOCUMENT_CODE_ACTION)
def _code_actions(params: lsp.CodeActionParams) -> list[lsp.CodeAction]:
    return server.fixes(params.text_document.uri, params.range)


@server.feature(lsp.TEXT_DOCUMENT_SEMANTIC_TOKENS_FULL, lsp.SemanticTokensLegend(LEGEND, []))
def _colours(params: lsp.SemanticTokensParams) -> lsp.SemanticTokens:
    path = _path(params.text_document.uri)
    text = "" if path.suffix.lower() == ".toml" else server.typed().get(path, "")
    length_of = server.workspace.position_codec.client_num_units
    return lsp.SemanticTokens(list(semantic_tokens(text, length_of)))
