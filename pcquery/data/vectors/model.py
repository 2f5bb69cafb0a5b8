"""Turn texts into vectors with a sentence model, which ONNX Runtime runs on this machine."""

import hashlib
import json
import os
from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from pcquery.errors import InputError
from pcquery.notices import option, progress
from pcquery.rules.text import printable

# Its quantised file is quicker, but gives a text another vector according to the texts in its batch.
DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
# A vector has this length, and is rounded to whole numbers. So every engine gets the same dot product.
NORM = 1000

_MAX_TOKENS = 256  # Sentence models are trained on no more, so the rest of a text is not read.
_MAX_CHARACTERS = 40 * _MAX_TOKENS
_TOKENS_A_BATCH = 1024
_NETWORKS = ("onnx/model.onnx", "model.onnx")
_LIBRARIES = ("onnxruntime", "tokenizers", "huggingface_hub")


class SentenceModel:
    """A model in the layout of sentence-transformers, from a folder or from huggingface.co."""

    def __init__(self, name: str) -> None:
        if not all(map(find_spec, _LIBRARIES)):
            raise InputError("Embedding needs more libraries; run: pip install 'pcquery[meaning]'")
        import onnxruntime
        import tokenizers

        folder = os.path.abspath(os.path.expanduser(name))
        self.name = folder if os.path.isdir(folder) else name
        network, vocabulary = self._file(*_NETWORKS), self._file("tokenizer.json")
        if network is None or vocabulary is None:
            raise InputError(
                f"The model {name!r} is neither a folder with model.onnx and tokenizer.json, nor could those "
                f"be downloaded from huggingface.co; check {option('model')}, and the network."
            )
        pooling = self._file("1_Pooling/config.json") if self.name != DEFAULT_MODEL else None
        onnxruntime.disable_telemetry_events()
        try:
            self._session = onnxruntime.InferenceSession(network, providers=["CPUExecutionProvider"])
            tokenizer = tokenizers.Tokenizer.from_file(vocabulary)
            tokenizer.padding, tokenizer.truncation = None, tokenizers.Truncation(_MAX_TOKENS)
            self._tokenizer = tokenizer.compile()
            self._takes_first = bool(
                pooling and json.loads(pooling.read_bytes()).get("pooling_mode_cls_token")
            )
            self.vectors(["a trial"])
        except Exception as error:  # These libraries' errors have no base class of their own.
            cause = printable(str(error).partition("\n")[0][:200]).rstrip(".")
            raise InputError(f"The model {name!r} cannot embed a text ({cause}); choose another.") from error
        self.fingerprint = _fingerprint([network, vocabulary], self._takes_first)

    def _file(self, *choices: str) -> Path | None:
        """Find the first of these files that the model has. One that was downloaded is used from then on."""
        if os.path.isdir(self.name):
            return next((path for choice in choices if (path := Path(self.name, choice)).is_file()), None)
        import huggingface_hub as hub

        for is_local in True, False:
            if not is_local and choices == _NETWORKS:
                progress(f"Downloading {printable(self.name)}")
            for choice in choices:
                try:
                    return Path(hub.hf_hub_download(self.name, choice, local_files_only=is_local))
                except (hub.errors.EntryNotFoundError, OSError, ValueError):
                    continue
        return None

    def vectors(self, texts: Sequence[str]) -> np.ndarray:
        """Return the vectors as [text, number]."""
        encodings = self._tokenizer.encode_batch([text[:_MAX_CHARACTERS] for text in texts])
        tokens = [encoding.ids or [0] for encoding in encodings]
        order = np.argsort([-len(ids) for ids in tokens], kind="stable")
        found = np.vstack([self._pooled(batch) for batch in _batches([tokens[place] for place in order])])
        lengths = np.maximum(np.linalg.norm(found, axis=1, keepdims=True), 1e-12)
        return np.rint(NORM * found / lengths).astype(np.int16)[order.argsort()]

    def _pooled(self, batch: list[list[int]]) -> np.ndarray:
        is_token = np.arange(len(batch[0])) < np.array(list(map(len, batch)))[:, None]
        ids = np.zeros(is_token.shape, np.int64)
        ids[is_token] = np.concatenate(batch)
        inputs = {"input_ids": ids, "attention_mask": is_token.astype(np.int64), "token_type_ids": 0 * ids}
        outputs = self._session.run(None, {one.name: inputs[one.name] for one in self._session.get_inputs()})
        names = [one.name for one in self._session.get_outputs()]
        found = outputs[names.index("sentence_embedding") if "sentence_embedding" in names else 0]
        if found.ndim == 2:
            return found
        return (
            found[:, 0] if self._takes_first else np.einsum("btn,bt->bn", found, is_token.astype(found.dtype))
        )


def _batches(longest_first: list[list[int]]) -> Iterator[list[list[int]]]:
    """Put texts of like length together, so that little time goes to padding."""
    start = 0
    while start < len(longest_first):
        stop = start + max(_TOKENS_A_BATCH // len(longest_first[start]), 1)
        yield longest_first[start:stop]
        start = stop


def _fingerprint(files: Sequence[Path], takes_first: bool) -> str:
    """Hash all that decides a text's vector. The same model has one fingerprint under any name."""
    whole = hashlib.sha256(bytes([takes_first]))
    for path in files:
        with path.open("rb") as file:
            whole.update(hashlib.file_digest(file, "sha256").digest())
    return whole.hexdigest()[:12]
