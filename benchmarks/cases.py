"""Cases whose concept is a SQL predicate, on a table that is then stripped of what would give it away.

FOLDER/NAME.parquet is one table. FOLDER/linked/NAME/ has a Parquet file for each table, and links.txt with
CHILD.COL=PARENT.COL on each line.
"""

from typing import NamedTuple


class Case(NamedTuple):
    data: str
    table: str
    key: str
    truth: str
    answers: str  # the tables, and the table's columns, that would give it away

    def is_in(self, folder):
        return (folder / self.data).is_dir() or (folder / f"{self.data}.parquet").is_file()

    def links(self, folder):
        path = folder / self.data
        links = (path / "links.txt").read_text().split() if path.is_dir() else []
        return [link for link in links if link.partition(".")[0] not in self.answers.split()]

    def load(self, folder, connection):
        """Fill a DuckDB database, and return the sorted keys of the rows that belong."""
        path = folder / self.data
        for file in path.glob("*.parquet") if path.is_dir() else [path.with_suffix(".parquet")]:
            connection.read_parquet(str(file)).create(file.stem)
        true = self.keys(connection, f"FROM {self.table} WHERE {self.truth}")
        for name in self.answers.split():
            is_column = name in connection.table(self.table).columns
            connection.sql(f"ALTER TABLE {self.table} DROP {name}" if is_column else f"DROP TABLE {name}")
        return true

    def keys(self, connection, query):
        return [key for (key,) in connection.sql(f"SELECT {self.key} FROM ({query}) ORDER BY 1").fetchall()]


def among(table, test):
    return f"playerID IN (SELECT playerID FROM {table} WHERE {test})"
