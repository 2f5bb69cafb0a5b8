"""Across links, on random schemas: the SQL, `mask` and plain Python agree."""

import duckdb
import pyarrow as pa
import pytest
import sqlglot

import pcquery
from pcquery.concept.concept import Concept, from_json
from pcquery.concept.document import to_json
from pcquery.sql.dialects import DIALECTS
from tests.sql.linked import linked_rules, passes, random_schema


def masked(concept, tables):
    return tables["root"]["id"].filter(concept.mask(tables["root"], related=tables)).to_pylist()


@pytest.mark.parametrize("seed", range(6))
def test_sql_and_mask_select_what_the_rule_means(seed):
    tables, sizes = random_schema(seed), set()
    plain = {name: table.to_pylist() for name, table in tables.items()}
    with duckdb.connect() as connection:
        for name, table in tables.items():
            connection.from_arrow(table).create(name)
        for rule in linked_rules(seed, singles=4, mixed=6):
            meant = [
                row["id"]
                for row in plain["root"]
                if all(
                    any(passes(rule.feature(c.feature).expression, c, row, plain) for c in clause)
                    for clause in rule.clauses
                )
            ]
            concept = Concept(rule)
            assert masked(concept, tables) == meant, concept
            assert (
                sorted(row[0] for row in connection.sql(concept.to_sql("root")).select("id").fetchall())
                == meant
            ), concept.to_sql("root")
            sizes.add(len(meant))
    assert len(sizes) > 4


def test_a_stream_and_empty_tables_give_the_same_rows():
    tables = random_schema(0)
    empty = {name: table[:0] for name, table in tables.items()}
    plain = {name: [] for name in tables}
    for rule in linked_rules(0, singles=3, mixed=0):
        concept = Concept(rule)
        stream = concept.filter(tables["root"].to_reader(max_chunksize=5), related=tables)
        assert isinstance(stream, pa.RecordBatchReader)
        assert stream.read_all()["id"].to_pylist() == masked(concept, tables)
        [[condition]], [feature] = rule.clauses, rule.features
        alone = [passes(feature.expression, condition, row, plain) for row in tables["root"].to_pylist()]
        assert concept.mask(tables["root"], related=empty).to_pylist() == alone


def test_each_rule_is_stored_whole_and_written_in_every_dialect():
    for rule in linked_rules(1, singles=2, mixed=2):
        concept = Concept(rule)
        assert from_json(to_json(concept)) == concept
        for dialect in DIALECTS:
            assert sqlglot.parse_one(concept.to_sql("root", dialect), dialect=dialect).is_star


def test_a_missing_or_changed_table_is_named():
    tables = random_schema(0)
    concept = next(Concept(each) for each in linked_rules(0, 3, 0) if list(each.linked) == ["parts"])
    with pytest.raises(pcquery.PCQueryError, match=r"reads the table 'parts' too; pass it as related="):
        concept.mask(tables["root"])
    with pytest.raises(pcquery.PCQueryError, match=r"tests column 'parts\.\w+"):
        concept.mask(tables["root"], related={"parts": {"other": [1]}})
