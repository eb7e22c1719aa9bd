import io
import random
import socket
import struct
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import pairwise

import pytest
from pynetdicom.dsutils import decode as pydicom_decode
from pynetdicom.pdu import A_ASSOCIATE_RQ

from sparsepet_clinical.network.encoding import decode, encode, file_header, split_file
from sparsepet_clinical.network.failure import ProtocolError
from sparsepet_clinical.network.link import Link
from sparsepet_clinical.network.multipart import parts_of
from sparsepet_clinical.network.negotiation import Context, Terms, decode_terms, encode_terms

TERMS = Terms("NODE", "MY SCANNER", (Context(1, "1.2.3", ("1.2.4", "1.2.55")),), 4096, frozenset({"1.2.3"}))


def mutated(data, rng):
    data = bytearray(data[: rng.choice([len(data), rng.randrange(1, len(data))])])
    for _ in range(rng.randrange(4)):
        data[rng.randrange(len(data))] = rng.choice([0, 1, 255, rng.randrange(256)])
    return bytes(data)


def test_pynetdicom_reads_our_request_and_we_read_its():
    body, pdu = encode_terms(TERMS, answer=False), A_ASSOCIATE_RQ()
    pdu.decode(b"\1\0" + len(body).to_bytes(4) + body)
    request = pdu.to_primitive()
    assert (request.calling_ae_title, request.maximum_length_received) == ("MY SCANNER", 4096)
    assert request.presentation_context_definition_list[0].transfer_syntax == ["1.2.4", "1.2.55"]
    assert decode_terms(A_ASSOCIATE_RQ(request).encode()[6:]) == TERMS


@pytest.mark.parametrize("explicit", [False, True])
def test_pydicom_reads_our_data_sets(explicit):
    data = encode({"ReferencedSOPSequence": [{"FailureReason": 274}], "TransactionUID": "1.2.3"}, explicit=explicit)
    dataset = pydicom_decode(io.BytesIO(data), not explicit, True)
    assert (dataset.TransactionUID, dataset.ReferencedSOPSequence[0].FailureReason) == ("1.2.3", 274)
    assert decode(data, explicit=explicit).item("ReferencedSOPSequence").count("FailureReason") == 274


@pytest.mark.parametrize(("n_bytes", "max_pdu_bytes"), [(0, 64), (58, 64), (998, 9), (2**20, 4097), (2**21 + 2, 2**20)])
def test_a_message_survives_any_fragmentation(n_bytes, max_pdu_bytes):
    payload, (near, far) = random.Random(0).randbytes(n_bytes), socket.socketpair()
    with ThreadPoolExecutor() as pool, near, far:
        sender, receiver = Link(near), Link(far)
        sender.max_pdu_bytes = max_pdu_bytes
        pool.submit(sender.send, 5, {"CommandField": 1, "MessageID": 7}, io.BytesIO(payload))
        message = receiver.receive()
        assert (message.context_id, message.command.count("MessageID")) == (5, 7)
        assert b"".join(map(bytes, receiver.blocks(message))) == payload


def test_a_request_is_read_however_it_is_padded_and_whatever_else_it_holds():
    rng = random.Random(3)

    def item(kind, value):
        return struct.pack(">BxH", kind, len(value)) + value

    def padded(text):
        return text.encode() + rng.choice([b"", b"\0", b" "])

    for max_pdu_bytes, usable in [(0, 2**20), (8, 8), (16383, 16383), (2**32 - 1, 2**20)] * 3:
        syntaxes = tuple(f"1.2.840.10008.1.2.4.{100 + index}" for index in range(rng.randint(1, 60)))
        contexts = tuple(Context(key, f"1.2.{key}", syntaxes) for key in range(1, rng.choice([2, 256]), 2))
        body = b"\0\1\0\0" + b"NODE".ljust(16, b"\0") + b"MY SCANNER".rjust(rng.randint(10, 16)).ljust(16)
        body += rng.randbytes(32) + item(0x10, padded("1.2.840.10008.3.1.1.1"))
        for one in contexts:
            offers = b"".join(item(0x40, padded(syntax)) for syntax in syntaxes)
            body += item(0x20, bytes([one.id]) + rng.randbytes(3) + item(0x30, padded(one.sop_class_uid)) + offers)
        user = [item(0x51, max_pdu_bytes.to_bytes(4)), item(0x53, bytes(4)), item(0x7F, rng.randbytes(9))]
        body += item(0x50, b"".join(rng.sample(user, 3)))
        assert decode_terms(body) == Terms("NODE", "MY SCANNER", contexts, usable)


def test_messages_come_whole_however_their_fragments_are_cut_and_packed():
    rng = random.Random(4)
    for _ in range(100):
        messages, fragments = [(number, rng.randbytes(rng.randrange(80))) for number in range(3)], []
        for number, payload in messages:
            for kind, data in [(1, encode({"MessageID": number, "CommandDataSetType": 0})), (0, payload)]:
                cuts = [0, *sorted(rng.choices(range(len(data) + 1), k=rng.randrange(5))), len(data)]
                for index, (start, end) in enumerate(pairwise(cuts), 2):
                    flags = kind | 2 * (index == len(cuts)) | rng.choice([0, 0xFC])  # The other bits are not tested.
                    fragments.append(struct.pack(">LBB", end - start + 2, 3, flags) + data[start:end])
        cuts = sorted({0, *rng.choices(range(len(fragments)), k=rng.randrange(20)), len(fragments)})
        pdus = [b"".join(fragments[start:end]) for start, end in pairwise(cuts)]
        near, far = socket.socketpair()
        with near, far:
            near.sendall(b"".join(struct.pack(">BxL", 4, len(pdu)) + pdu for pdu in pdus) + b"\5\0\0\0\0\4" + bytes(4))
            far.settimeout(30)
            link = Link(far)
            got = [
                (message.command.count("MessageID"), b"".join(map(bytes, link.blocks(message))))
                for message in iter(link.receive, None)
            ]
        assert got == messages


def test_file_meta_is_split_off_where_it_ends_and_damage_never_raises():
    rng, data_set = random.Random(5), encode({"SOPInstanceUID": "1.2"})
    for _ in range(300):
        header = file_header("1.2", instance_uid := "1" * rng.randint(1, 64), "1.2.840.10008.1.2")
        meta, offset = split_file(header + data_set)
        assert (meta.text("MediaStorageSOPInstanceUID"), offset) == (instance_uid, len(header))
        damaged = header[:132] + mutated(header[132:] + data_set, rng)
        assert 0 <= split_file(damaged)[1] <= len(damaged)


def test_damaged_messages_raise_only_connection_errors():
    rng, (near, far) = random.Random(1), socket.socketpair()
    with near, far:
        link = Link(near)
        link.max_pdu_bytes = 40
        link.send(1, {"CommandField": 1, "AffectedSOPClassUID": "1.2.3"}, io.BytesIO(bytes(100)))
        sound = far.recv(4096)
    n_refused = 0
    for _ in range(1000):
        with suppress(ProtocolError):
            decode_terms(mutated(encode_terms(TERMS, answer=False), rng))
        near, far = socket.socketpair()
        with near, far:
            near.sendall(mutated(sound, rng))
            near.shutdown(socket.SHUT_WR)
            try:
                link = Link(far)
                if message := link.receive():
                    list(link.blocks(message))
            except ConnectionError:
                n_refused += 1
    assert 500 < n_refused < 1000


def test_parts_come_whole_however_the_body_is_cut_and_never_if_it_stops_early():
    rng = random.Random(2)
    for _ in range(300):
        parts = [b"".join(rng.choices([b"\r\n", b"-", b"\r\n--edg", b"x"], k=rng.randrange(12))) for _ in range(3)]
        body = b"".join(b"--edge\r\nContent-Type: a/b\r\n\r\n" + part + b"\r\n" for part in parts) + b"--edge--"
        cuts = [0, *sorted(rng.sample(range(1, len(body)), 20)), len(body)]
        blocks = [body[start:end] for start, end in pairwise(cuts)]
        assert [b"".join(part) for part in parts_of(blocks, b"edge")] == parts
        whole = []
        with pytest.raises(ProtocolError):
            whole.extend(b"".join(part) for part in parts_of(blocks[: rng.randrange(len(blocks))], b"edge"))
        assert whole == parts[: len(whole)]
