"""A plugin for dbt-duckdb. List it in a profile as ``plugins: [{module: pcquery.plugin.dbt}]``."""

from typing import Any

from dbt.adapters.duckdb.plugins import BasePlugin

from pcquery.plugin.install import install


class Plugin(BasePlugin):
    def configure_connection(self, conn: Any) -> None:
        install(conn)
