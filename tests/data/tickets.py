"""Support tickets on a few topics, and a tiny sentence model that knows which words mean the same."""

import json
from functools import cache
from itertools import count
from random import Random

import numpy as np
import pyarrow as pa
import pytest

TOPICS = {
    "theft": ["stolen", "taken", "robbed", "snatched", "pinched", "swiped", "nicked", "lifted", "vanished"],
    "fees": ["fee", "charge", "cost", "price", "levy", "surcharge"],
    "post": ["arrived", "delivery", "mail", "parcel", "courier", "shipping"],
    "login": ["password", "pin", "locked", "login", "code", "signin"],
    "rates": ["exchange", "rate", "currency", "euro", "dollar", "yen"],
    "limits": ["limit", "maximum", "cap", "ceiling", "allowance", "quota"],
}
FILLERS = ["card", "today", "bank", "account", "help", "urgent", "showing", "app", "money", "friend"]
LENGTH = 16


@cache
def word_vectors(seed=0):
    random = np.random.default_rng(seed)
    found = {word: 0.3 * random.standard_normal(LENGTH) for word in ["[UNK]", *FILLERS]}
    for words in TOPICS.values():
        topic = random.standard_normal(LENGTH)
        found |= {word: topic + 0.2 * random.standard_normal(LENGTH) for word in words}
    return found


@cache
def tickets(size=900):
    """Make the table, with a vector of its own for each text. Every sixth ticket is about a theft."""
    random, rows = Random(0), []
    for number in range(size):
        words = [random.choice(list(TOPICS.values())[number % 6]), *random.sample(FILLERS, 4)]
        random.shuffle(words)
        vector = np.mean([word_vectors()[word] for word in words], axis=0).astype(np.float32).tolist()
        rows.append((number, "my " + " ".join(words), random.choice(["email", "chat", "phone"]), vector))
    return pa.table(list(zip(*rows, strict=True)), names=["id", "body", "channel", "vec"])


THEFTS = set(range(0, 900, 6))
EXAMPLES = sorted(THEFTS)[:30]


def f1(found, truth=THEFTS):
    return 2 * len(set(found) & set(truth)) / (len(found) + len(truth))


def write_model(folder, seed=0):
    from onnx import TensorProto, helper, numpy_helper, save

    vectors = word_vectors(seed)
    table = numpy_helper.from_array(np.array(list(vectors.values()), np.float32), "table")
    graph = helper.make_graph(
        [helper.make_node("Gather", ["table", "input_ids"], ["last_hidden_state"])],
        "words",
        [helper.make_tensor_value_info("input_ids", TensorProto.INT64, ["texts", "tokens"])],
        [helper.make_tensor_value_info("last_hidden_state", TensorProto.FLOAT, ["texts", "tokens", LENGTH])],
        [table],
    )
    save(
        helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 13)]),
        folder / "model.onnx",
    )
    tokenizer = {
        "version": "1.0",
        "added_tokens": [],
        "normalizer": {"type": "Lowercase"},
        "pre_tokenizer": {"type": "Whitespace"},
        "model": {
            "type": "WordLevel",
            "unk_token": "[UNK]",
            "vocab": dict(zip(vectors, count(), strict=False)),
        },
    }
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    return str(folder)


@pytest.fixture(scope="session")
def model_folder(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("model"))
