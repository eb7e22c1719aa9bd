"""The parts of a multipart body, read as they arrive."""

from collections import deque
from collections.abc import Iterable, Iterator

from python_multipart import MultipartParser
from python_multipart.exceptions import FormParserError

from sparsepet_clinical.network.failure import ProtocolError

_BEGIN, _END, _LAST = "begin", "end", "last"


def parts_of(body: Iterable[bytes], boundary: bytes) -> Iterator[Iterator[bytes]]:
    """Each part's content, which is to be read before the next is asked for. A part that is cut short raises."""
    events = _events(body, boundary)
    for event in events:
        if event is _BEGIN:
            yield _content(events)


def _content(events: Iterator[bytes | str]) -> Iterator[bytes]:
    for event in events:
        if isinstance(event, str):
            return
        yield event


def _events(body: Iterable[bytes], boundary: bytes) -> Iterator[bytes | str]:
    queue: deque[bytes | str] = deque()
    latest: bytes | str = b""
    try:
        parser = MultipartParser(
            boundary,
            {
                "on_headers_finished": lambda: queue.append(_BEGIN),
                "on_part_data": lambda data, start, end: queue.append(data[start:end]),
                "on_part_end": lambda: queue.append(_END),
                "on_end": lambda: queue.append(_LAST),
            },
        )
        for block in body:
            parser.write(block)
            while queue:
                yield (latest := queue.popleft())
    except FormParserError:
        raise ProtocolError("sent a malformed multipart body") from None
    if latest is not _LAST:
        raise ProtocolError("sent a multipart body without its last boundary")
