"""The flow of `embed`, which makes the vectors of a column of text, or brings them up to date."""

from pcquery.arrow.arrays import column_type
from pcquery.curate.results import Embedded
from pcquery.data.backends.base import Relation
from pcquery.data.profile.column_names import resolve
from pcquery.data.vectors.model import DEFAULT_MODEL, SentenceModel
from pcquery.data.vectors.table import VectorTable, vectors_name
from pcquery.data.vectors.updating import add_lacking, create_table, drop_stale, key_for_vectors
from pcquery.errors import DatabaseError, InputError
from pcquery.notices import option, progress, warn
from pcquery.service.requests import EmbedRequest
from pcquery.service.workspace import Workspace, one_operation


@one_operation
def embed(workspace: Workspace, table: str, column: str, request: EmbedRequest) -> Embedded:
    tables, backend = workspace.tables, workspace.tables.backend
    found = tables.locate(table)
    if not isinstance(found, Relation) or found.temporary:
        raise InputError(f"Vectors are kept beside a lasting table of a database; load {table!r} into one.")
    if backend.read_only:
        raise DatabaseError(
            "The database was opened read-only, so it can take no vectors; open it for writing."
        )
    source = tables.open(found)
    text, key = resolve(column, source.schema), [resolve(name, source.schema) for name in request.key]
    if column_type(source.schema.field(text)) != "text":
        raise InputError(
            f"Column {text!r} holds no text to embed; name another. A column of vectors needs no embedding."
        )
    name = (*found.name[:-1], vectors_name(found.name[-1], text, backend))
    vectors = VectorTable.beside(source, text)
    if vectors and key and tuple(key) != vectors.key:
        raise InputError(
            f"The vectors in {name[-1]!r} go by another key; leave {option('key')} out, or drop that table."
        )
    new_key = () if vectors else key_for_vectors(source, text, key)

    progress("Loading the model")
    earlier = vectors and vectors.model()
    model = SentenceModel(str(request.model or (earlier[0] if earlier else DEFAULT_MODEL)))
    if earlier and earlier[1] != model.fingerprint:
        if not request.replace:
            raise InputError(
                f"The vectors in {name[-1]!r} are from {earlier[0]!r}, and those of {model.name!r} as it is "
                f"now cannot be mixed with them; add {option('replace', True)} to make them all anew."
            )
        warn("A view that was learned from the earlier vectors finds no row close until it is learned again.")
    if vectors is None:
        backend.write(lambda _: create_table(source, name, new_key))
    elif request.replace:
        backend.write(lambda _: backend.empty_table(name))
    else:
        drop_stale(source, vectors, name)
    vectors = VectorTable.beside(source := tables.open(found), text)
    assert vectors is not None
    embedded = add_lacking(source, vectors, name, model)
    return Embedded(table=vectors.join.table, model=model.name, embedded=embedded)
