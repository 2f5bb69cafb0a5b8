"""Drop a PostgreSQL view and create it with other columns, which it cannot be given in place.

All that went with the old view is read from the catalogue as statements, and those are run on the new one.
"""

from pcquery.data.backends.base import Backend
from pcquery.errors import DatabaseError
from pcquery.sql.names import Name
from pcquery.sql.write.statements import creation

_HAS_DEPENDENTS = "2BP01"  # an SQLSTATE
# Each row has the column that a statement is about, if any, and the statement.
_BELONGINGS_QUERY = """
    WITH v AS (SELECT *, oid::regclass AS name FROM pg_class WHERE oid = {}),
    grants AS (
        SELECT attname, privilege_type, is_grantable,
               CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END AS grantee
        FROM (
            SELECT NULL AS attname, relacl AS acl FROM v UNION ALL
            SELECT attname, attacl FROM v JOIN pg_attribute ON attrelid = v.oid
        ) AS lists, aclexplode(acl)
    )
    SELECT attname::text, statement FROM (
        SELECT 1 AS step, NULL::name AS attname, format('ALTER VIEW %s OWNER TO %s', name, relowner::regrole)
               AS statement
        FROM v UNION ALL
        SELECT 2, attname, format(
            'GRANT %s %s ON %s TO %s %s', privilege_type, '(' || quote_ident(attname) || ')', name, grantee,
            CASE WHEN is_grantable THEN 'WITH GRANT OPTION' END
        ) FROM v, grants UNION ALL
        SELECT 2, attname,
               format('ALTER VIEW %s ALTER %I SET DEFAULT %s', name, attname, pg_get_expr(adbin, adrelid))
        FROM v JOIN pg_attrdef ON adrelid = v.oid
        JOIN pg_attribute ON (attrelid, attnum) = (adrelid, adnum) UNION ALL
        SELECT 2, NULL, pg_get_triggerdef(t.oid) FROM v JOIN pg_trigger t ON tgrelid = v.oid UNION ALL
        SELECT 2, NULL, pg_get_ruledef(r.oid)
        FROM v JOIN pg_rewrite r ON ev_class = v.oid AND rulename <> '_RETURN' UNION ALL
        SELECT 3, attname, format(
            'COMMENT ON %s %s IS %L', CASE WHEN objsubid > 0 THEN 'COLUMN' ELSE type END,
            identity, description
        )
        FROM v JOIN pg_description ON (classoid, objoid) IN (
            SELECT 'pg_class'::regclass, v.oid UNION ALL
            SELECT tableoid, oid FROM pg_trigger WHERE tgrelid = v.oid UNION ALL
            SELECT tableoid, oid FROM pg_rewrite WHERE ev_class = v.oid
        ) CROSS JOIN pg_identify_object(classoid, objoid, objsubid)
        LEFT JOIN pg_attribute ON (attrelid, attnum) = (objoid, objsubid)
    ) AS statements ORDER BY step
"""
_GRANTEES_QUERY = """
    SELECT DISTINCT CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END
    FROM pg_class, aclexplode(relacl) WHERE oid = {} AND grantee <> relowner
"""


def recreate(backend: Backend, view: Name, oid: str, query: str) -> None:
    """Keep the view's owner, grants, defaults, triggers, rules and comments. `oid` is SQL for its oid."""
    belongings = backend.rows(_BELONGINGS_QUERY.format(oid))
    try:
        backend.drop_view(view)
    except DatabaseError as error:
        if getattr(error.__cause__, "sqlstate", None) != _HAS_DEPENDENTS:
            raise
        raise DatabaseError(
            f"The view {view[-1]!r} would get other columns, and something else depends on it, so nothing "
            "was changed; drop that first, or choose another name."
        ) from error
    backend.rows(creation(view, query, backend.dialect))
    for (grantee,) in backend.rows(_GRANTEES_QUERY.format(oid)):  # default privileges have just added these
        backend.rows(f"REVOKE ALL ON {backend.quoted(view)} FROM {grantee}")
    columns = backend.column_names(view)
    for column, statement in belongings:
        if column is None or column in columns:
            backend.rows(statement)
