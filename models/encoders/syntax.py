"""Dependency parsing, and distances in dependency trees (AESAL's equation 2)."""

import hashlib
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from mtcom.errors import UserError

IntArray = NDArray[np.int32]


class DependencyParser:
    """A spaCy pipeline, by name or directory, with only the components that parsing requires."""

    def __init__(self, name: str):
        try:
            import spacy

            unused_components = ["ner", "lemmatizer", "tagger", "attribute_ruler", "senter"]
            self._pipeline = spacy.load(name, exclude=unused_components)
        except (ImportError, OSError, ValueError) as error:
            raise UserError(
                f"Cannot load the spaCy pipeline {name}: {str(error).splitlines()[0]}\n"
                f"Install it with `python -m spacy download {name}`, give its directory with "
                "--parser, or train without syntax with --parser none."
            ) from error
        if not any(
            "token.head" in self._pipeline.get_pipe_meta(pipe_name).assigns
            for pipe_name in self._pipeline.pipe_names
        ):
            raise UserError(f"The spaCy pipeline {name} has no dependency parser. Choose another.")
        key_parts = [
            component.to_bytes(exclude=["vocab"])
            for _, component in self._pipeline.pipeline
            if hasattr(component, "to_bytes")
        ]
        key_parts.append(np.asarray(self._pipeline.vocab.vectors.data).tobytes())
        if self._pipeline.path:  # pkuseg takes a second to serialise, so hash its files instead
            tokenizer = self._pipeline.path / "tokenizer"
            files = filter(Path.is_file, [tokenizer, *sorted(tokenizer.rglob("*"))])
            key_parts += map(Path.read_bytes, files)
        meta = self._pipeline.meta
        identity = f"{spacy.about.__version__} {meta['lang']} {meta['name']} {meta['version']}"
        self.key = hashlib.sha256(b"".join([identity.encode(), *key_parts])).hexdigest()

    def save(self, directory: Path) -> None:
        self._pipeline.to_disk(directory)

    def parse(self, texts: Sequence[str]) -> Iterator[tuple[IntArray, IntArray]]:
        """Yield each text's word start offsets and head indices. A root's head is itself."""
        for document in self._pipeline.pipe(texts, batch_size=32):
            yield (
                np.array([word.idx for word in document], np.int32),
                np.array([word.head.i for word in document], np.int32),
            )


def compute_tree_distances(heads: IntArray, words: IntArray) -> NDArray[np.float32]:
    """Return the path length between each pair of word indices in `words`: (words, words).

    The shortest path in a tree contains each ancestor that is not common to both words. The
    roots of different sentences are at distance 1.
    """
    ancestors = [words]
    while not np.array_equal(parents := heads[ancestors[-1]], ancestors[-1]):
        ancestors.append(parents)
    nodes, columns = np.unique(ancestors, return_inverse=True)
    ancestry = np.zeros((len(words), len(nodes)), np.float32)
    ancestry[np.arange(len(words)), columns.reshape(len(ancestors), -1)] = 1
    common_counts = ancestry @ ancestry.T
    depths = common_counts.diagonal()
    distances: NDArray[np.float32] = (
        depths[:, None] + depths - 2 * common_counts - (common_counts == 0)
    )
    return distances
